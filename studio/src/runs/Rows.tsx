/** A list of any length, of which only the rows in sight are fetched and drawn. */

import { CircleCheck, CircleDashed, CirclePause, CircleX, Ellipsis } from "lucide-react";
import { TriangleAlert } from "lucide-react";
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
  const isAtEnd = useRef(Boolean(follow));
  const [block, setBlock] = useState(0);
  const offset = Math.max(0, block - 1) * BLOCK;
  const limit = Math.min(500, 3 * BLOCK + Math.ceil(innerHeight / HEIGHT));
  const { data: rows = [], error } = useFresh(() => load(offset, limit), [offset, version, total]);

  useLayoutEffect(() => {
    if (isAtEnd.current && reveal === undefined) box.current!.scrollTop = total * HEIGHT;
  }, [rows]);

  useEffect(() => {
    if (reveal === undefined) return;
    const { scrollTop, clientHeight } = box.current!;
    const [top, highest] = [reveal * HEIGHT, (reveal + 1) * HEIGHT - clientHeight];
    const nearest = Math.min(top, Math.max(scrollTop, highest));
    const isFar = Math.abs(nearest - scrollTop) > 2 * HEIGHT;
    box.current!.scrollTop = isFar ? (top + highest) / 2 : nearest;
  }, [reveal]);

  function onScroll() {
    const { scrollTop, clientHeight, scrollHeight } = box.current!;
    isAtEnd.current = Boolean(follow) && scrollHeight - scrollTop - clientHeight < HEIGHT;
    setBlock(Math.floor(scrollTop / HEIGHT / BLOCK));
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
  const last = rows.at(-1);
  const isShort = isAtEnd.current && last && total - last.index < BLOCK;
  return (
    <div className="rows" ref={box} onScroll={onScroll}>
      {error && <Notice tone="error">{error.message}</Notice>}
      <ol
        aria-label={label}
        style={{ height: (isShort ? last.index + 1 : total) * HEIGHT }}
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
