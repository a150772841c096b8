/** Numbers and times, for people. */

const AGES: [seconds: number, unit: string][] = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
];

export function ago(time: number): string {
  const age = Date.now() / 1000 - time;
  const found = AGES.find(([seconds]) => age >= seconds);
  return found ? `${Math.floor(age / found[0])} ${found[1]} ago` : "just now";
}

export const count = (number: number) => number.toLocaleString("en");

export function duration(seconds: number): string {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

export const moment = (time: number) =>
  new Date(time * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const plural = (number: number, noun: string) =>
  `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
