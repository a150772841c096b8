/** Where the user is, kept in the URL's fragment: `#/view/id?name=value`. */

import { useEffect, useSyncExternalStore } from "react";
import { takeToken } from "./token";
import { confirm } from "./ui";

const VIEWS = ["home", "document", "graph", "start", "compare", "runs", "run"] as const;
export type View = (typeof VIEWS)[number];
export type Params = Record<string, string | undefined>;

export interface Place {
  view: View;
  /** A source's id, or for the `run` view a run's. */
  id: string;
  params: Params;
}

export function href(view: View, id = "", params: Params = {}): string {
  const given = Object.entries(params).filter(
    (pair): pair is [string, string] => pair[1] !== undefined,
  );
  const path = view === "home" ? "" : id ? `${view}/${encodeURIComponent(id)}` : view;
  return `#/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

function parse(hash: string): Place {
  const [, name, id = "", query] = /^#\/(\w*)(?:\/([^?]*))?(?:\?(.*))?$/.exec(hash) ?? [];
  const view = VIEWS.find((each) => each === name) ?? "home";
  const params = Object.fromEntries(new URLSearchParams(query));
  try {
    return { view, id: decodeURIComponent(id), params };
  } catch {
    return { view, id, params };
  }
}

/** Whether this page was opened by the URL that the command printed. */
export const justArrived = takeToken();

let place = parse(location.hash);
const listeners = new Set<() => void>();
const guards = new Set<{ message: string }>();

function arrive(next: Place) {
  place = next;
  listeners.forEach((listener) => listener());
}

async function follow() {
  if (takeToken()) return location.reload();
  const hash = location.hash;
  const next = parse(hash);
  const [guard] = guards;
  if (!guard || (next.view === place.view && next.id === place.id)) return arrive(next);
  history.replaceState(null, "", href(place.view, place.id, place.params));
  const question = { title: "Leave without saving?", action: "Leave", cancel: "Stay" };
  if (await confirm({ ...question, message: guard.message, danger: true })) {
    history.pushState(null, "", hash);
    arrive(next);
  }
}

addEventListener("hashchange", follow);
addEventListener("beforeunload", (event) => {
  if (guards.size) event.preventDefault();
});

export function navigate(view: View, id = "", params: Params = {}) {
  location.hash = href(view, id, params);
}

/** Changes some parameters of the current view, without adding to the browser's history. */
export function setParams(changes: Params) {
  history.replaceState(null, "", href(place.view, place.id, { ...place.params, ...changes }));
  arrive(parse(location.hash));
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export const usePlace = () => useSyncExternalStore(subscribe, () => place);

/** While there is a message, leaving this view or closing the page asks first. */
export function useLeaveGuard(message: string | null) {
  useEffect(() => {
    if (message === null) return;
    const guard = { message };
    guards.add(guard);
    return () => void guards.delete(guard);
  }, [message]);
}
