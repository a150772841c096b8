/** A user's values and errors. They are only ever put on the page as text. */

import { ChevronDown, ChevronLeft, ChevronRight, Copy, Download } from "lucide-react";
import { type ReactNode, memo, useState } from "react";
import { type Failure, type Json, type Usage, type Value, api } from "../api";
import { count, plural } from "../format";
import { useLoad } from "../loading";
import { Button, Dialog, ErrorState, IconButton, Loading, toast } from "../ui";
import { isObject } from "./schema";

/** Characters. A larger part of a value begins folded. */
const OPEN_UP_TO = 400;
/** Characters. A browser takes seconds to lay out megabytes of text. */
const PAGE = 50_000;

const textOf = (json: Json) => (typeof json === "string" ? json : JSON.stringify(json, null, 2));

export const isEmpty = ({ json }: Value) => isObject(json) && !Object.keys(json).length;

export type Fact = [name: string, value: ReactNode];

export function usageFacts({ input_tokens, output_tokens, ...others }: Usage): Fact[] {
  const tokens = `${count(input_tokens ?? 0)} in, ${count(output_tokens ?? 0)} out`;
  return [
    ["Tokens", (input_tokens ?? output_tokens) === undefined ? null : tokens],
    ...Object.entries(others).map(([name, amount]): Fact => {
      const words = name.replaceAll("_", " ");
      const shown = amount.toLocaleString("en", { maximumFractionDigits: 10 });
      return [words.charAt(0).toUpperCase() + words.slice(1), shown];
    }),
  ];
}

export const Facts = ({ facts }: { facts: Fact[] }) => (
  <dl className="facts">
    {facts.map(([name, value], index) => (
      <div key={index}>
        <dt>{name}</dt>
        <dd>{value ?? <span className="muted">–</span>}</dd>
      </div>
    ))}
  </dl>
);

/** The parts of a value that is shown part by part. A few numbers read better on one line. */
function partsOf(json: Json): [string, Json][] {
  if (typeof json !== "object" || !json) return [];
  const isFlat = Array.isArray(json) && json.every((item) => typeof item === "number");
  return isFlat ? [] : Object.entries(json);
}

function Branch({ name, json, depth }: { name: string; json: Json; depth: number }) {
  const size = partsOf(json).length;
  const [isOpen, setOpen] = useState(() => depth < 2 && JSON.stringify(json).length <= OPEN_UP_TO);
  return (
    <div className="branch">
      <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <code>{name}</code>
        {isOpen ? <ChevronDown /> : <ChevronRight />}
        {!isOpen && <small>{plural(size, Array.isArray(json) ? "item" : "key")}</small>}
      </button>
      {isOpen && <Tree json={json} depth={depth + 1} />}
    </div>
  );
}

function Tree({ json, depth }: { json: Json; depth: number }) {
  if (typeof json === "string" && json) return <span className="prose">{json}</span>;
  const parts = partsOf(json);
  if (!parts.length)
    return <code className="literal prose">{JSON.stringify(json).replaceAll(",", ", ")}</code>;
  return (
    <div className="tree">
      {parts.map(([key, part]) =>
        partsOf(part).length ? (
          <Branch key={key} name={key} json={part} depth={depth} />
        ) : (
          <div key={key}>
            <code className="muted">{key}</code>
            <Tree json={part} depth={depth + 1} />
          </div>
        ),
      )}
    </div>
  );
}

const copy = (value: Value) =>
  api
    .whole(value)
    .then((json) => navigator.clipboard.writeText(textOf(json)))
    .then(() => toast("Copied"), toast);

function Whole({ name, value, onClose }: { name: string; value: Value; onClose: () => void }) {
  const { data: text, error, reload } = useLoad(() => api.whole(value).then(textOf), [value.whole]);
  const [page, setPage] = useState(0);
  const pages = Math.ceil((text?.length ?? 0) / PAGE);
  /** Where a page begins: never in the middle of a surrogate pair. */
  const edge = (at: number) => at * PAGE + Number(/[\udc00-\udfff]/.test(text![at * PAGE] ?? ""));

  function download() {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([text!]));
    link.download = `${name.toLowerCase()}.${typeof value.json === "string" ? "txt" : "json"}`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }

  const actions = text !== undefined && (
    <>
      <span className="whole-size muted">{plural(text.length, "character")}</span>
      {pages > 1 && <Pager page={page} pages={pages} onPage={setPage} />}
      <Button icon={Download} onClick={download}>
        Download
      </Button>
    </>
  );
  return (
    <Dialog title={name} wide onClose={onClose} actions={actions}>
      {text !== undefined ? (
        <pre key={page} className="code whole" tabIndex={0}>
          {text.slice(edge(page), edge(page + 1))}
        </pre>
      ) : error ? (
        <ErrorState error={error} onRetry={reload} />
      ) : (
        <Loading />
      )}
    </Dialog>
  );
}

export function Pager(props: { page: number; pages: number; onPage: (page: number) => void }) {
  const { page, pages, onPage } = props;
  return (
    <div className="pager muted">
      <IconButton
        icon={ChevronLeft}
        label="Previous page"
        disabled={page <= 0}
        onClick={() => onPage(Math.min(page, pages) - 1)}
      />
      Page {count(page + 1)} of {count(pages)}
      <IconButton
        icon={ChevronRight}
        label="Next page"
        disabled={page >= pages - 1}
        onClick={() => onPage(page + 1)}
      />
    </div>
  );
}

export const ValueView = memo(({ name, value }: { name: string; value: Value }) => {
  const [isOpen, setOpen] = useState(false);
  return (
    <div className="value">
      <div className="value-body">
        <Tree json={value.json} depth={0} />
      </div>
      {value.whole && (
        <div className="value-cut muted">
          This is only the beginning.
          <button type="button" className="link" onClick={() => setOpen(true)}>
            Show all
          </button>
        </div>
      )}
      {isOpen && <Whole name={name} value={value} onClose={() => setOpen(false)} />}
    </div>
  );
});

export const Part = (props: { title: string; action?: ReactNode; children: ReactNode }) => (
  <section className="part" aria-label={props.title}>
    <header>
      <h3>{props.title}</h3>
      {props.action}
    </header>
    {props.children}
  </section>
);

export const ValuePart = ({ title, value }: { title: string; value: Value }) => (
  <Part title={title} action={<IconButton icon={Copy} label="Copy" onClick={() => copy(value)} />}>
    <ValueView name={title} value={value} />
  </Part>
);

export function Messages({ messages, total }: { messages: Value[]; total?: number }) {
  if (!messages.length) return null;
  const note = total !== undefined && total > messages.length && (
    <span className="muted">
      The last {messages.length} of {count(total)}
    </span>
  );
  return (
    <Part title="Messages" action={note}>
      {messages.map((message, index) => (
        <ValueView key={index} name="Message" value={message} />
      ))}
    </Part>
  );
}

export const FailurePart = ({ error }: { error: Failure }) => (
  <Part title="Error">
    <div className="failure">
      <strong>{error.type}</strong>
      <p className="prose">{error.message}</p>
      {error.traceback && <pre tabIndex={0}>{error.traceback}</pre>}
    </div>
  </Part>
);
