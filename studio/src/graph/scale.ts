/** What keeps a large graph quick to draw, and legible. */

import { type NodeHandle, Position } from "@xyflow/react";

/** From this many nodes, those out of sight are not drawn. */
export const LARGE = 60;
/** Below this, names are hard to read, so a large graph opens at its start instead of whole. */
export const READABLE_ZOOM = 0.45;
/** The zoom to open at, given the one that would show the whole graph. */
export const openingZoom = (fit: number) => (fit < READABLE_ZOOM ? 0.7 : fit);
/** Below this, nodes are drawn as plain blocks. */
export const FAR_ZOOM = 0.3;

/** Given these, a node need not be drawn for its edges to be. */
export const handlesOf = ({ width, height }: { width: number; height: number }): NodeHandle[] => [
  { type: "target", position: Position.Top, x: 0, y: 0, width, height },
  {
    type: "source",
    position: Position.Bottom,
    x: width / 2 - 5,
    y: height - 5,
    width: 10,
    height: 10,
  },
];
