/**
 * From a JSON Schema to the shape of a form, and between a value and the draft that the form edits.
 * Only what a form needs is checked here. The server holds the value to the whole schema.
 */

import type { Json, JsonObject } from "../api";

export type Shape = { about?: string; fallback?: Json; nullable?: boolean } & (
  | { kind: "text" | "number" | "integer" | "json" }
  | { kind: "choice"; options: Json[] }
  | { kind: "list"; item: Shape }
  | {
      kind: "object";
      mayLack?: boolean;
      fields: { name: string; required: boolean; shape: Shape }[];
    }
);

/**
 * A leaf is what was typed or, for a choice, its JSON. A list and an object are their parts.
 * An object that has been left out is an empty string.
 */
export type Draft = string | Draft[];

/** By the place of a field, such as `/2/0`. */
export type Faults = Map<string, string>;

/** Deeper parts are typed as JSON, which also ends a schema that refers to itself. */
const DEEPEST = 4;

const exact = JSON as { rawJSON?: (text: string) => Json; isRawJSON?: (value: unknown) => boolean };

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !exact.isRawJSON?.(value);

/** Keeps each number as it was typed: JavaScript would round a long one, and make 1.0 a 1. */
export function parseJson(text: string): Json {
  return JSON.parse(text, (_, value, context?: { source?: string }) => {
    if (typeof value !== "number" || String(value) === context?.source) return value;
    if (exact.rawJSON && context?.source) return exact.rawJSON(context.source);
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER) throw new Error("A number is too large.");
    return value;
  });
}

function resolved(schema: Json | undefined, root: JsonObject): JsonObject {
  if (!isObject(schema)) return {};
  const { $ref, ...rest } = schema;
  if (typeof $ref !== "string" || !$ref.startsWith("#")) return schema;
  const keys = $ref.split("/").slice(1);
  const found = keys.reduce<Json | undefined>((at, key) => (isObject(at) ? at[key] : null), root);
  return { ...(isObject(found) && found), ...rest };
}

export function shapeOf(given: Json | undefined, root: JsonObject, depth = 0): Shape {
  let schema = resolved(given, root);
  const { anyOf, oneOf, type: types, ...rest } = schema;
  const union = anyOf ?? oneOf ?? (Array.isArray(types) && types.map((type) => ({ type })));
  let nullable = false;
  if (Array.isArray(union)) {
    const others = union.map((each) => resolved(each, root)).filter(({ type }) => type !== "null");
    nullable = others.length < union.length;
    schema = others.length === 1 ? { ...others[0], ...rest } : rest;
  }
  const { type, description, properties, required, items } = schema;
  const about = typeof description === "string" ? description : undefined;
  const common = { about, nullable, fallback: schema.default ?? undefined };
  const options = "const" in schema ? [schema.const!] : schema.enum;

  if (Array.isArray(options)) return { ...common, kind: "choice", options };
  if (type === "boolean") return { ...common, kind: "choice", options: [true, false] };
  if (type === "string") return { ...common, kind: "text" };
  if (type === "number" || type === "integer") return { ...common, kind: type };
  if (depth < DEEPEST && type === "array" && isObject(items) && !schema.prefixItems)
    return { ...common, kind: "list", item: shapeOf(items, root, depth + 1) };
  if (depth < DEEPEST && isObject(properties) && Object.keys(properties).length) {
    const fields = Object.entries(properties).map(([name, part]) => {
      const isNeeded = Array.isArray(required) && required.includes(name);
      const shape = shapeOf(part, root, depth + 1);
      if (shape.kind === "object") shape.mayLack = !isNeeded || shape.nullable;
      return { name, required: isNeeded, shape };
    });
    return { ...common, kind: "object", fields };
  }
  return { ...common, kind: "json" };
}

export function draftOf(shape: Shape, value: Json | undefined = shape.fallback): Draft {
  if (shape.kind === "list")
    return Array.isArray(value) ? value.map((item) => draftOf(shape.item, item)) : [];
  if (shape.kind === "object") {
    if (shape.mayLack && !isObject(value)) return "";
    const given = new Map(Object.entries(isObject(value) ? value : {}));
    return shape.fields.map((field) => draftOf(field.shape, given.get(field.name)));
  }
  if (value === undefined || (value === null && shape.kind !== "choice")) return "";
  if (shape.kind === "text" && typeof value === "string") return value;
  return JSON.stringify(value, null, shape.kind === "json" ? 2 : 0);
}

/** Undefined for what was left out or is at fault. */
export function valueOf(
  shape: Shape,
  draft: Draft,
  required: boolean,
  faults: Faults,
  place = "",
): Json | undefined {
  const fail = (message: string) => void faults.set(place, message);
  const hasDefault = shape.fallback !== undefined;
  if (typeof draft !== "string") {
    const isUntouched = !hasDefault && draft.length === 0;
    if (isUntouched && !required) return undefined;
    if (isUntouched && shape.nullable) return null;
    const part = (of: Shape, index: number, needed: boolean) =>
      valueOf(of, draft[index]!, needed, faults, `${place}/${index}`);
    if (shape.kind === "list") return draft.map((_, index) => part(shape.item, index, true)!);
    const fields = shape.kind === "object" ? shape.fields : [];
    const pairs = fields.map((each, index) => [each.name, part(each.shape, index, each.required)]);
    return Object.fromEntries(pairs.filter(([, value]) => value !== undefined));
  }
  if (shape.kind === "text" ? !draft : !draft.trim()) {
    if (shape.nullable && (required || hasDefault)) return null;
    if (required) return fail(shape.kind === "choice" ? "Choose one." : "Fill this in.");
    return shape.kind === "text" && hasDefault ? "" : undefined;
  }
  if (shape.kind === "text") return draft;
  if (shape.kind === "integer" && !/^-?(0|[1-9]\d*)$/.test(draft.trim()))
    return fail("Give a whole number, such as 3.");
  if (shape.kind === "number" && !/^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(draft.trim()))
    return fail("Give a number, such as 0.5.");
  try {
    return parseJson(draft);
  } catch (error) {
    return fail(`This is not JSON: ${(error as Error).message}`);
  }
}

/** Whether the form can show `value` and lose none of it. */
export function fits(shape: Shape, value: Json): boolean {
  if (value === null && shape.nullable) return shape.fallback === undefined;
  switch (shape.kind) {
    case "list":
      return Array.isArray(value) && value.every((item) => fits(shape.item, item));
    case "object":
      return (
        isObject(value) &&
        Object.entries(value).every(([key, part]) =>
          shape.fields.some((field) => field.name === key && fits(field.shape, part)),
        )
      );
    case "choice":
      return shape.options.some((option) => JSON.stringify(option) === JSON.stringify(value));
    case "text":
      return typeof value === "string";
    case "json":
      return value !== null;
    default:
      return typeof value === "number" || Boolean(exact.isRawJSON?.(value));
  }
}
