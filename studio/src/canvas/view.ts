/** Which part of the board is in sight. */

import type { Viewport } from "@xyflow/react";
import type { Point } from "../graph/layout";
import { READABLE_ZOOM, openingZoom } from "../graph/scale";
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
  const zoom = openingZoom(fit);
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

/** The view, moved no further than it takes for the node at `corner` to be seen and read. */
export function showing(corner: Point, view: Viewport, frame: DOMRect): Viewport {
  if (view.zoom < READABLE_ZOOM) {
    const { x, y } = cornerFor({ x: frame.width / 2, y: frame.height / 2 });
    return { x: x - corner.x, y: y - corner.y, zoom: 1 };
  }
  const { zoom } = view;
  const within = (offset: number, at: number, size: number, low: number, high: number) =>
    Math.max(low - at * zoom, Math.min(offset, high - (at + size) * zoom));
  return {
    x: within(view.x, corner.x, SIZE.width, MARGINS.left, frame.width - MARGINS.right),
    y: within(view.y, corner.y, SIZE.height, MARGINS.top, frame.height - MARGINS.bottom),
    zoom,
  };
}
