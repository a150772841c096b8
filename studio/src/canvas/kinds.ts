/** The kinds of node that the palette offers. */

import {
  Bot,
  CircleHelp,
  Flag,
  type LucideIcon,
  Merge,
  MessageCircleQuestion,
  Play,
  Split,
  Workflow,
  Wrench,
} from "lucide-react";
import type { Json, JsonObject } from "../api";
import { type Maybe, listAt, objectAt, textAt } from "./json";

const ASK_USER = "system__ask_user";

export interface Kind {
  title: string;
  about: string;
  icon: LucideIcon;
  /** What a new one holds, besides its id. */
  fresh: JsonObject;
}

export const KINDS = {
  begin: {
    title: "Begin",
    about: "Where a run begins. A document has one.",
    icon: Play,
    fresh: { kind: "begin" },
  },
  agent: { title: "Agent", about: "Asks an agent.", icon: Bot, fresh: { kind: "agent" } },
  tool: {
    title: "Tool",
    about: "Calls a Python function.",
    icon: Wrench,
    fresh: { kind: "tool_call" },
  },
  question: {
    title: "Question",
    about: "Pauses the run until a person answers.",
    icon: MessageCircleQuestion,
    fresh: { kind: "tool_call", tool_id: ASK_USER },
  },
  graph: {
    title: "Graph",
    about: "Runs another document.",
    icon: Workflow,
    fresh: { kind: "graph" },
  },
  fan_out: {
    title: "Fan out",
    about: "Starts nodes side by side.",
    icon: Split,
    fresh: { kind: "fan_out", specs: [] },
  },
  fan_in: {
    title: "Fan in",
    about: "Waits for every branch that can still reach it.",
    icon: Merge,
    fresh: { kind: "fan_in" },
  },
  end: { title: "End", about: "Gives the graph's output.", icon: Flag, fresh: { kind: "end" } },
} satisfies Record<string, Kind>;

export type KindName = keyof typeof KINDS;

const UNKNOWN: Kind = { title: "Unknown kind", about: "", icon: CircleHelp, fresh: {} };

export function kindOf(node: Maybe): KindName | undefined {
  const kind = textAt(node, "kind");
  if (kind === "tool_call") return textAt(node, "tool_id") === ASK_USER ? "question" : "tool";
  return (Object.keys(KINDS) as KindName[]).find((name) => KINDS[name].fresh.kind === kind);
}

export const described = (kind: KindName | undefined): Kind => (kind ? KINDS[kind] : UNKNOWN);

/** The line under a node's id. */
export function caption(node: Json): string {
  const kind = kindOf(node);
  const description = textAt(node, "description");
  const inputs = Object.keys(objectAt(node, "input_schema", "properties")).join(", ");
  if (kind === "begin") return description || `Takes ${inputs || "the input"}`;
  if (kind === "end") return description || "Gives the output";
  const worker = ["agent_id", "graph_id", "tool_id"].map((key) => textAt(node, key)).find(Boolean);
  const detail = kind === "question" || worker === textAt(node, "id") ? "" : worker;
  return [described(kind).title, description || detail].filter(Boolean).join(" · ");
}

export const nodeIds = (data: JsonObject) =>
  listAt(data, "nodes").map((each) => textAt(each, "id"));
