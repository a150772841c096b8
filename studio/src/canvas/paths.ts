/** The path of an arrow between two nodes that the user has placed. Points are top left corners. */

import { type Path, type Point, labelWidth } from "../graph/layout";
import { SIZE } from "./scene";

const { width, height } = SIZE;
const TIP = 8;
const BEND = 12;

export function pathBetween(from: Point, to: Point, lane: number, label: string): Path {
  if (to.y >= from.y + height + 2 * TIP) return downwards(from, to, lane);
  if (Math.abs(to.x - from.x) >= width + 3 * TIP) return sideways(from, to, lane);
  return around(from, to, lane, label);
}

/** Later lanes lie on either side of the first in turn. */
const offsetOf = (lane: number) => Math.ceil(lane / 2) * (lane % 2 ? 1 : -1);

function downwards(from: Point, to: Point, lane: number): Path {
  const middle = width / 2 + offsetOf(lane) * 24;
  const [x1, y1, x2, y2] = [from.x + middle, from.y + height, to.x + middle, to.y - TIP];
  const y = (y1 + y2) / 2;
  return {
    d: `M${x1},${y1}C${x1},${y} ${x2},${y} ${x2},${y2}v${TIP - 1}`,
    middle: { x: (x1 + x2) / 2, y: y + offsetOf(lane) * 22 },
  };
}

/** An arrow to the right lies above one to the left, so that a pair does not overlap. */
function sideways(from: Point, to: Point, lane: number): Path {
  const way = Math.sign(to.x - from.x);
  const level = height / 2 - way * (10 + Math.min(lane, 2) * 6);
  const [x1, x2] = way > 0 ? [from.x + width, to.x - TIP] : [from.x, to.x + width + TIP];
  const [y1, y2, x] = [from.y + level, to.y + level, (x1 + x2) / 2];
  return {
    d: `M${x1},${y1}C${x},${y1} ${x},${y2} ${x2},${y2}h${way * (TIP - 1)}`,
    middle: { x, y: (y1 + y2) / 2 - way * lane * 22 },
  };
}

/** Out on the right, and back in on the right. */
function around(from: Point, to: Point, lane: number, label: string): Path {
  const apart = Math.abs(from.y - to.y) < 2 * BEND ? BEND + 2 : 0;
  const [y1, y2] = [from.y + height / 2 + apart, to.y + height / 2 - apart];
  const reach = Math.max(36, labelWidth(label) / 2 + 20) + lane * 28;
  const [x, turn] = [Math.max(from.x, to.x) + width + reach, Math.sign(y2 - y1) * BEND];
  return {
    d:
      `M${from.x + width},${y1}H${x - BEND}q${BEND},0 ${BEND},${turn}` +
      `V${y2 - turn}q0,${turn} ${-BEND},${turn}H${to.x + width + 1}`,
    middle: { x, y: (y1 + y2) / 2 + offsetOf(lane) * 22 },
  };
}
