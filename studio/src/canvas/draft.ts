/** A document being edited: its history, its file, and the copy that outlives a reload. */

import { useCallback, useEffect, useRef, useState } from "react";
import { ApiError, type DocumentFile, type JsonObject, api } from "../api";
import { usePolling } from "../loading";
import { href } from "../router";
import { toast } from "../ui";
import { type Maybe, isObject, same } from "./json";

const MOST_UNDOS = 200;
/** Edits with the same tag, each within this many milliseconds of the last, are undone as one. */
const BURST = 1000;

export type Edit = (change: (data: JsonObject) => JsonObject, tag?: string) => void;

interface State {
  data: JsonObject;
  past: JsonObject[];
  future: JsonObject[];
  /** What the file held at `version`. Null if that is not known. */
  saved: JsonObject | null;
  version: string;
  /** Why the draft cannot be saved over the file. */
  conflict?: "changed" | "gone";
  burst?: { tag: string; time: number };
}

const isDirty = (state: State) => !same(state.data, state.saved);

const pushed = (state: State, data: JsonObject): State => ({
  ...state,
  data,
  past: [...state.past.slice(1 - MOST_UNDOS), state.data],
  future: [],
  burst: undefined,
});

function opened(key: string, file: DocumentFile, data: JsonObject): State {
  const state = { data, past: [], future: [], saved: data, version: file.version };
  try {
    const kept: { data: Maybe; version: string } = JSON.parse(sessionStorage.getItem(key) ?? "");
    if (!isObject(kept.data) || same(kept.data, data)) return state;
    const restored = file.data ? pushed(state, kept.data) : { ...state, data: kept.data };
    if (kept.version === file.version) return restored;
    return { ...restored, saved: null, version: kept.version, conflict: "changed" };
  } catch {
    return state;
  }
}

const keyOf = (id: string) => `harnest.draft.1:${id}`;

export const hasKeptDraft = (id: string) => sessionStorage.getItem(keyOf(id)) !== null;

/** `onUnreadable` is called when the file stops being a mapping, if nothing would be lost. */
export function useDraft(id: string, file: DocumentFile, onUnreadable: () => void) {
  const key = keyOf(id);
  const [state, setState] = useState(() => opened(key, file, file.data ?? {}));
  const [isSaving, setSaving] = useState(false);
  // Always the newest, so that an edit and a save in one event see each other.
  const now = useRef(state);
  const saving = useRef<Promise<boolean>>(undefined);

  const set = useCallback(
    (next: State) => {
      setState((now.current = next));
      try {
        sessionStorage.removeItem(key);
        if (isDirty(next))
          sessionStorage.setItem(key, JSON.stringify({ data: next.data, version: next.version }));
      } catch {
        // Too large to keep. The browser still asks before a reload.
      }
    },
    [key],
  );

  // Whoever has gone to another view has agreed to lose the draft.
  useEffect(
    () => () => {
      if (location.hash.split("?")[0] !== href("document", id)) sessionStorage.removeItem(key);
    },
    [id, key],
  );

  const edit: Edit = useCallback(
    (change, tag) => {
      const [old, time] = [now.current, performance.now()];
      const data = change(old.data);
      if (same(data, old.data)) return;
      const goesOn = tag && old.burst?.tag === tag && time - old.burst.time < BURST;
      set({
        ...(goesOn ? { ...old, data } : pushed(old, data)),
        burst: tag ? { tag, time } : undefined,
      });
    },
    [set],
  );

  function travel(from: "past" | "future", to: "past" | "future") {
    const old = now.current;
    const data = old[from].at(-1);
    if (!data) return;
    set({
      ...old,
      data,
      [from]: old[from].slice(0, -1),
      [to]: [...old[to], old.data],
      burst: undefined,
    });
  }

  function adopt({ data, version }: DocumentFile) {
    const old = now.current;
    if (!data && !isDirty(old)) return onUnreadable();
    if (!data)
      return toast(new Error("The file is not valid YAML or JSON now, so it was not loaded."));
    const next = same(data, old.data) ? old : pushed(old, data);
    set({ ...next, saved: data, version, conflict: undefined });
  }

  const look = useCallback(async () => {
    const { version } = now.current;
    const isCurrent = () => !saving.current && now.current.version === version;
    const mark = (conflict: State["conflict"]) =>
      now.current.conflict !== conflict && set({ ...now.current, conflict });
    try {
      const newer = await api.newerDocument(id, version);
      if (!isCurrent()) return;
      if (!newer) mark(undefined);
      // If only comments or layout changed, a save loses nothing: it edits the newer text.
      else if (newer.data && same(newer.data, now.current.saved))
        set({ ...now.current, version: newer.version, conflict: undefined });
      else if (isDirty(now.current) && !same(newer.data, now.current.data)) mark("changed");
      else adopt(newer);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (isCurrent() && [400, 404].includes(error.status))
        mark(error.status === 404 ? "gone" : "changed");
    }
  }, [id]);
  usePolling(look, 2000);
  useEffect(() => void (now.current.conflict && look()), [look]);

  async function write(): Promise<boolean> {
    const { data, version } = now.current;
    if (!isDirty(now.current)) return true;
    try {
      const written = await api.saveDocument(id, data, version);
      set({
        ...now.current,
        saved: data,
        version: written.version,
        conflict: undefined,
        burst: undefined,
      });
      return true;
    } catch (error) {
      if (!(error instanceof ApiError && error.type === "FileChangedError")) toast(error);
      else {
        set({ ...now.current, conflict: now.current.conflict ?? "changed" });
        toast(new Error("Nothing was saved, as the file is no longer as it was read."));
      }
      return false;
    }
  }

  /** Says whether the file now holds the draft. Saves take turns. */
  async function save(): Promise<boolean> {
    const mine = (saving.current ?? Promise.resolve(true)).then(write);
    saving.current = mine;
    setSaving(true);
    const isSaved = await mine;
    if (saving.current === mine) ((saving.current = undefined), setSaving(false));
    return isSaved;
  }

  return {
    data: state.data,
    isDirty: isDirty(state),
    isSaving,
    conflict: state.conflict,
    canUndo: state.past.length > 0,
    canRedo: state.future.length > 0,
    edit,
    undo: () => travel("past", "future"),
    redo: () => travel("future", "past"),
    save,
    /** Takes what the file now holds. Undo brings the draft back. */
    loadFile: () => api.document(id).then(adopt, toast),
    /** Call it once the draft has been written to a new file, which may have this name. */
    savedAs: (copy: DocumentFile) =>
      copy.id === id ? adopt(copy) : set({ ...now.current, saved: now.current.data }),
  };
}

export type Draft = ReturnType<typeof useDraft>;
