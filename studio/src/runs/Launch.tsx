/** What the views that begin something share: the graph, and the input of an earlier run. */

import { FileCode } from "lucide-react";
import type { ReactNode } from "react";
import { ApiError, type GraphInfo, type Json, api } from "../api";
import { useLoad } from "../loading";
import { href, usePlace } from "../router";
import { Empty, ErrorState, LinkButton, Loading, Page } from "../ui";
import { useEntry, useStateEntry } from "./entry";

export const sourceHref = (id: string) =>
  href(
    /\.(ya?ml|json)$/i.test(id) && !/(^|\/)root_agent\.yaml$/.test(id) ? "document" : "graph",
    id,
  );

export interface Launched {
  graph: GraphInfo;
  /** The run that the `like` parameter names. */
  like?: { id: string; input: Json };
}

export function Launch({ id, children }: { id: string; children: (of: Launched) => ReactNode }) {
  const { like } = usePlace().params;
  const { data, error, reload } = useLoad(async (): Promise<Launched> => {
    const graph = await api.graph(id);
    if (!like) return { graph };
    return { graph, like: { id: like, input: await api.whole((await api.run(like)).input) } };
  }, [id, like]);

  if (data) return children(data);
  const open = <LinkButton href={sourceHref(id)}>Open {id}</LinkButton>;
  return (
    <Page title={id}>
      {!error ? (
        <Loading />
      ) : error instanceof ApiError && error.type === "NotOpenError" ? (
        <Empty icon={FileCode} title="This file has not been imported" actions={open}>
          Studio runs a Python file's code only when you say so. Open it first.
        </Empty>
      ) : (
        <ErrorState title="This graph cannot run" error={error} onRetry={reload}>
          <div className="empty-actions">{open}</div>
        </ErrorState>
      )}
    </Page>
  );
}

/** The input and the first state. What is typed for a run is there for a comparison too. */
export function useOpening({ graph, like }: Launched) {
  const input = useEntry({
    key: `input.${graph.id}.${like?.id ?? ""}`,
    label: "Input",
    schema: graph.input_schema,
    optional: !graph.input_schema,
    initial: like?.input,
  });
  const state = useStateEntry(`state.${graph.id}`, "Keys that the run begins with.");
  function read() {
    const given = { input: input.read(), state: state.read() };
    if (given.input !== undefined && given.state) return { input: given.input, state: given.state };
  }
  return { fields: input.fields, state, read };
}
