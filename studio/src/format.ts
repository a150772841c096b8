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

export const plural = (count: number, noun: string) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
