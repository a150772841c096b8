/** A list of any length, of which only the rows in sight are fetched and drawn. */

import {
  CircleCheck,
  CircleDashed,
  CirclePause,
  CircleX,
  Ellipsis,
  TriangleAlert,
} from "lucide-react";
import { type KeyboardEvent, useEffect, useLayoutEffect, useRef, useState } from "react";
import type { TaskStatus } from "../api";
import { Notice } from "../ui";
import { useFresh } from "./hooks";

const HEIGHT = 48;
/** Rows are fetched three blocks at a time: the one at the top of the view, and its neighbours. */
const BLOCK = 20;

const MARKS = {
  completed: CircleCheck,
  paused: CirclePause,
  failed: CircleX,
  caught: TriangleAlert,
  discarded: CircleDashed,
  unfinished: Ellipsis,
};

export interface Row {
  index: number;
  /** What the row is to those who choose it. */
  id: string;
  number?: string;
  title: string;
  label: string;
  preview: string;
  status: TaskStatus;
}

interface Props {
  label: string;
  total: number;
  load: (offset: number, limit: number) => Promise<Row[]>;
  /** Rows are fetched again when it changes. */
  version: string;
  chosen?: string;
  /** The index of a row to bring into view. */
  reveal?: number;
  onChoose: (id: string) => void;
  /** Whether to stay at the end as rows are added, until the user scrolls away. */
  follow?: boolean;
}

export function Rows({ label, total, load, version, chosen, reveal, onChoose, follow }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const [isAtEnd, setAtEnd] = useState(Boolean(follow));
  const isPinned = isAtEnd && reveal === undefined;
  const [block, setBlock] = useState(0);
  const limit = Math.min(500, 3 * BLOCK + Math.ceil(innerHeight / HEIGHT));
  const offset = Math.max(0, isPinned ? total + BLOCK - limit : (block - 1) * BLOCK);
  const { data: rows = [], error } = useFresh(() => load(offset, limit), [offset, version, total]);

  // For a run that is resumed while it is being looked at.
  useEffect(() => void (follow && isEndInSight() && setAtEnd(true)), [follow]);

  useLayoutEffect(() => {
    if (isPinned) box.current!.scrollTop = box.current!.scrollHeight;
  }, [rows, isPinned]);

  useEffect(() => {
    if (reveal === undefined) return;
    const { scrollTop, clientHeight } = box.current!;
    const [top, highest] = [reveal * HEIGHT, (reveal + 1) * HEIGHT - clientHeight];
    const nearest = Math.min(top, Math.max(scrollTop, highest));
    const isFar = Math.abs(nearest - scrollTop) > 2 * HEIGHT;
    box.current!.scrollTop = isFar ? (top + highest) / 2 : nearest;
  }, [reveal]);

  function isEndInSight() {
    const { scrollTop, clientHeight, scrollHeight } = box.current!;
    return scrollHeight - scrollTop - clientHeight < 2;
  }

  function onScroll() {
    setAtEnd((follow || isAtEnd) && isEndInSight());
    setBlock(Math.floor(box.current!.scrollTop / HEIGHT / BLOCK));
  }

  function onKeyDown(event: KeyboardEvent) {
    const item = (event.target as HTMLElement).closest("li");
    if (!item || (event.key !== "ArrowDown" && event.key !== "ArrowUp")) return;
    event.preventDefault();
    const next = event.key === "ArrowDown" ? item.nextElementSibling : item.previousElementSibling;
    next?.querySelector("button")!.focus();
    next?.querySelector("button")!.click();
  }

  // While it follows, the list ends with its last fetched row, so that no gap shows below.
  const fetched = (rows.at(-1)?.index ?? -1) + 1;
  return (
    <div className="rows" ref={box} onScroll={onScroll}>
      {error && <Notice tone="error">{error.message}</Notice>}
      <ol
        aria-label={label}
        style={{ height: (isPinned ? fetched : Math.max(fetched, total)) * HEIGHT }}
        onKeyDown={onKeyDown}
      >
        {rows.map((row) => {
          const Mark = MARKS[row.status];
          return (
            <li key={row.id} style={{ top: row.index * HEIGHT, height: HEIGHT }}>
              <button
                type="button"
                className="row"
                data-status={row.status}
                aria-label={`${row.label}, ${row.status}`}
                aria-current={row.id === chosen || undefined}
                onClick={() => onChoose(row.id)}
              >
                <Mark />
                <strong className="truncate">{row.title}</strong>
                <span className="row-number">{row.number}</span>
                <small className="truncate">{row.preview}</small>
              </button>
            </li>
          );
        })}
      </ol>
    </div>
  );
}
