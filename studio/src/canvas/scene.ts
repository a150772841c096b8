/** What the board draws of a draft, and where. */

import { useMemo, useRef } from "react";
import type { Json, JsonObject } from "../api";
import { type Path, type Point, arrange } from "../graph/layout";
import { at, listAt, textAt } from "./json";
import { type Link, linksOf } from "./links";

export const SIZE = { width: 200, height: 50 };
export const GRID = 10;
const STEP = { x: SIZE.width + 40, y: SIZE.height + 70 };

export interface Spot {
  /** `n3` for the fourth node. */
  key: string;
  id: string;
  /** Not set for a stand-in: a node that an arrow names and the draft lacks. */
  node?: Json;
  isOpen?: boolean;
  position: Point;
}

/** A path that the layout found. It holds while both ends are where the layout put them. */
export interface Route extends Path {
  ends: [Point, Point];
}

export interface Arrow extends Link {
  /** The keys of its spots. */
  from: string;
  to: string;
  /** How many earlier arrows join the same two. */
  lane: number;
  route?: Route;
}

export interface Scene {
  /** The draft's nodes in order, then the stand-ins. */
  spots: Spot[];
  arrows: Arrow[];
  /** No node has a position, so the layout follows every edit. */
  isAutomatic: boolean;
}

function positionOf(node: Json | undefined): Point | undefined {
  const [x, y] = [at(node, "position", "x"), at(node, "position", "y")];
  return typeof x === "number" && typeof y === "number" ? { x, y } : undefined;
}

/** The nearest place to `wanted`, in its row, that no node takes. */
export function freePlace(taken: Point[], wanted: Point): Point {
  const [x, y] = [wanted.x, wanted.y].map((each) => Math.round(each / GRID) * GRID) as [
    number,
    number,
  ];
  const row = taken.filter((other) => Math.abs(other.y - y) < SIZE.height + 20);
  for (let n = 0; ; n++) {
    const tried = x + Math.ceil(n / 2) * (n % 2 ? STEP.x : -STEP.x);
    if (row.every((other) => Math.abs(other.x - tried) >= SIZE.width + 20)) return { x: tried, y };
  }
}

export const below = ({ x, y }: Point) => ({ x, y: y + STEP.y });

function outline(data: JsonObject) {
  const spots = listAt(data, "nodes").map((node, index): Omit<Spot, "position"> => ({
    key: `n${index}`,
    id: textAt(node, "id"),
    node,
  }));
  const keys = new Map(spots.toReversed().map(({ id, key }) => [id, key]));
  keys.delete("");
  const keyOf = (id: string, isOpen?: boolean) => {
    if (keys.has(id)) return keys.get(id)!;
    const key = `m${spots.length}`;
    spots.push({ key, id, isOpen });
    if (id) keys.set(id, key);
    return key;
  };
  const lanes = new Map<string, number>();
  const arrows = linksOf(data).map((link): Arrow => {
    const [from, to] = [keyOf(link.source), keyOf(link.target, link.isOpen)];
    const lane = lanes.get(from + to) ?? 0;
    lanes.set(from + to, lane + 1);
    return { ...link, from, to, lane };
  });
  return { spots, arrows };
}

// A label counts by its rough length, so that typing in one seldom moves anything.
const roomFor = (label: string) => "x".repeat(Math.ceil(Math.min(label.length, 32) / 8) * 8);
const routeKey = ({ from, to, lane, label }: Arrow) => `${from} ${to} ${lane} ${roomFor(label)}`;

export function useScene(data: JsonObject): Scene {
  const last = useRef({
    shape: "",
    corners: new Map<string, Point>(),
    routes: new Map<string, Route>(),
  });
  return useMemo(() => {
    const { spots, arrows } = outline(data);
    const given = spots.map((spot) => positionOf(spot.node));
    const isAutomatic = !given.some(Boolean);
    const shape = `${spots.length} ${arrows.map(routeKey)}`;
    if (isAutomatic && shape !== last.current.shape) {
      const { corners, paths } = arrange(
        spots.map(({ key }) => ({ id: key, ...SIZE })),
        arrows.map(({ from, to, label }) => ({ source: from, target: to, label: roomFor(label) })),
      );
      const routes = arrows.map((arrow, index): [string, Route] => [
        routeKey(arrow),
        { ...paths[index]!, ends: [corners.get(arrow.from)!, corners.get(arrow.to)!] },
      ]);
      last.current = { shape, corners, routes: new Map(routes) };
    }
    const positions = isAutomatic ? last.current.corners : completed(spots, given, arrows);
    return {
      spots: spots.map((spot) => ({ ...spot, position: positions.get(spot.key)! })),
      arrows: arrows.map((arrow) => ({
        ...arrow,
        route: last.current.routes.get(routeKey(arrow)),
      })),
      isAutomatic,
    };
  }, [data]);
}

/** Puts each node that has no position under one that leads to it, or else under them all. */
function completed(spots: { key: string }[], given: (Point | undefined)[], arrows: Arrow[]) {
  const positions = new Map<string, Point>();
  spots.forEach(({ key }, index) => given[index] && positions.set(key, given[index]));
  const lowest = [...positions.values()].reduce((one, other) => (other.y > one.y ? other : one));
  for (const { key } of spots.filter(({ key }) => !positions.has(key))) {
    const arrow = arrows.find(({ from, to }) => to === key && positions.has(from));
    const above = arrow ? positions.get(arrow.from)! : lowest;
    positions.set(key, freePlace([...positions.values()], below(above)));
  }
  return positions;
}
