/** Which part of the board is in sight. */

import type { Viewport } from "@xyflow/react";
import type { Point } from "../graph/layout";
import { READABLE_ZOOM } from "../graph/scale";
import { SIZE, type Scene } from "./scene";

/** The palette lies in the left one. */
export const MARGINS = { top: 48, right: 48, bottom: 48, left: 168 };

export function wholeView({ spots }: Scene, frame: DOMRect): Viewport {
  const room = {
    width: frame.width - MARGINS.left - MARGINS.right,
    height: frame.height - MARGINS.top - MARGINS.bottom,
  };
  const points = spots.length ? spots.map((spot) => spot.position) : [{ x: 0, y: 0 }];
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  const [width, height] = [
    Math.max(...xs) - left + SIZE.width,
    Math.max(...ys) - top + SIZE.height,
  ];
  const fit = Math.min(1, room.width / width, room.height / height);
  const zoom = fit < READABLE_ZOOM ? 0.7 : fit;
  const first = points[ys.indexOf(top)]!;
  const middle = width * zoom <= room.width + 1 ? left + width / 2 : first.x + SIZE.width / 2;
  return {
    x: Math.round(MARGINS.left + room.width / 2 - middle * zoom),
    y: Math.round(MARGINS.top + Math.max(0, room.height - height * zoom) / 2 - top * zoom),
    zoom,
  };
}

/** The corner that a node has when its middle is at `point`. */
export const cornerFor = ({ x, y }: Point) => ({ x: x - SIZE.width / 2, y: y - SIZE.height / 2 });

/** The view, moved if need be so that the node at `corner` can be seen and read. */
export function showing(corner: Point, view: Viewport, frame: DOMRect): Viewport {
  const [x, y] = [corner.x * view.zoom + view.x, corner.y * view.zoom + view.y];
  const isInside =
    x >= MARGINS.left - 24 &&
    y >= 0 &&
    x + SIZE.width * view.zoom <= frame.width &&
    y + SIZE.height * view.zoom <= frame.height;
  if (isInside && view.zoom >= READABLE_ZOOM) return view;
  const zoom = Math.max(view.zoom, 0.7);
  return {
    x: frame.width / 2 - (corner.x + SIZE.width / 2) * zoom,
    y: frame.height / 2 - (corner.y + SIZE.height / 2) * zoom,
    zoom,
  };
}
