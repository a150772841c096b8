import { Graph, layout } from "@dagrejs/dagre";

export interface Point {
  x: number;
  y: number;
}

export interface Box {
  id: string;
  width: number;
  height: number;
}

export interface Link {
  source: string;
  target: string;
  label?: string;
}

export interface Arrangement {
  /** By id, each box's top left corner. */
  corners: Map<string, Point>;
  /** For each link, the points that it passes and the middle of its label. */
  paths: { points: Point[]; middle: Point | undefined }[];
}

const LABEL = { height: 20, perLetter: 6.4, padding: 16, widest: 180 };

/** Lays boxes out from top to bottom. Both ends of every link must be among them. */
export function arrange(boxes: Box[], links: Link[]): Arrangement {
  const graph = new Graph({ multigraph: true });
  // The default ranker gives slightly shorter edges, at a cost that a large graph cannot bear.
  const ranker = boxes.length > 100 ? "tight-tree" : "network-simplex";
  graph.setGraph({ rankdir: "TB", nodesep: 36, ranksep: 44, edgesep: 24, ranker });
  // Dagre keeps nodes in plain objects, where a name such as `constructor` is taken.
  const keys = new Map(boxes.map((box, index) => [box.id, `n${index}`]));
  for (const { id, width, height } of boxes) graph.setNode(keys.get(id)!, { width, height });
  const edges = links.map(({ source, target, label }, index) => {
    const edge = { v: keys.get(source)!, w: keys.get(target)!, name: `e${index}` };
    const width = Math.min(LABEL.widest, (label?.length ?? 0) * LABEL.perLetter + LABEL.padding);
    graph.setEdge(edge, label ? { width, height: LABEL.height, labelpos: "c" } : {});
    return edge;
  });
  if (boxes.length) layout(graph);
  const corners = boxes.map(({ id, width, height }): [string, Point] => {
    const { x, y } = graph.node(keys.get(id)!);
    return [id, { x: Math.round(x - width / 2), y: Math.round(y - height / 2) }];
  });
  const paths = edges.map((edge) => {
    const { points, x, y } = graph.edge(edge);
    return { points, middle: x === undefined ? undefined : { x, y } };
  });
  return { corners: new Map(corners), paths };
}

/** An SVG path from the first point to the last, which bends smoothly by those between. */
export function curve(points: Point[]): string {
  const parts = points.map(({ x, y }, index) => {
    const next = points[index + 1];
    if (index === 0 || !next) return `${index ? "L" : "M"}${x},${y}`;
    const isLastBend = index === points.length - 2;
    const end = isLastBend ? next : { x: (x + next.x) / 2, y: (y + next.y) / 2 };
    return `Q${x},${y} ${end.x},${end.y}`;
  });
  return parts.join("");
}
