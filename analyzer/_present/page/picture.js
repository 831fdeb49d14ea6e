// Draws some nodes of a graph. dagre lays them out, and Panzoom moves them.

import { html, svg } from "./dom.js";
import { isMinor } from "./surroundings.js";

const LONGEST_LABEL = 30;
const SMALLEST_SCALE = 0.8; // at which labels can still be read

/** @param {string} text */
const clipped = (text) => ([...text].length > LONGEST_LABEL ? `…${[...text].slice(1 - LONGEST_LABEL).join("")}` : text);

/** @param {GraphNode} node */
const caption = (node) =>
  clipped(["op", "join", "constant"].includes(node.role) ? node.type : `${node.role} ${node.type}`.trim());

/** @param {GraphNode[]} nodes */
function laidOut(nodes) {
  const layout = new dagre.graphlib.Graph().setGraph({ nodesep: 18, ranksep: 26, marginx: 16, marginy: 22 });
  for (const node of nodes) {
    const width = Math.max(clipped(node.title).length * 7.6, caption(node).length * 6.3) + 22;
    layout.setNode(String(node.index), { width, height: 40 });
  }
  for (const node of nodes) {
    for (const source of node.sources)
      if (nodes.includes(source)) layout.setEdge(String(source.index), String(node.index), {});
  }
  dagre.layout(layout);
  return layout;
}

/** A dotted stub says that the graph goes on. @type {(node: GraphNode, nodes: GraphNode[]) => Child} */
function stubs(node, nodes) {
  const [above, below] = [node.sources, node.readers].map((own) =>
    own.some((other) => !isMinor(other) && !nodes.includes(other)),
  );
  return [
    above && svg("path", { class: "stub", d: "M14 -20v-13" }),
    below && svg("path", { class: "stub", d: "M14 20v13" }),
  ];
}

/**
 * The figure must be on the page before its `fit` is called.
 * @param {GraphNode[]} nodes
 * @param {{centre: GraphNode, chosen: GraphNode | undefined, choose: (node: GraphNode) => void}} roles
 */
export function picture(nodes, { centre, chosen, choose }) {
  const layout = laidOut(nodes);
  const { width = 0, height = 0 } = layout.graph();
  const edges = layout.edges().map((edge) => {
    const points = layout.edge(edge).points.map((/** @type {{x: number, y: number}} */ { x, y }) => `${x},${y}`);
    return svg("polyline", { class: "edge", points: points.join(" "), "marker-end": "url(#arrow)" });
  });
  const boxes = nodes.map((node) => {
    const box = layout.node(String(node.index));
    const marks = { centre: node === centre, chosen: node === chosen, dead: node.isDead, lost: node.lostAt !== null };
    const classes = [
      "node",
      "panzoom-exclude",
      node.role,
      ...Object.entries(marks).flatMap(([name, is]) => (is ? [name] : [])),
    ];
    const keydown = (/** @type {Event} */ event) =>
      /** @type {KeyboardEvent} */ (event).key === "Enter" && choose(node);
    const behaviour = {
      role: "button",
      tabindex: 0,
      "data-key": `node ${node.index}`,
      click: () => choose(node),
      keydown,
    };
    return svg(
      "g",
      { class: classes.join(" "), transform: `translate(${box.x} ${box.y})`, ...behaviour },
      svg("title", {}, node.title),
      stubs(node, nodes),
      svg("rect", { x: -box.width / 2, y: -20, width: box.width, height: 40, rx: 7 }),
      svg("text", { y: -2 }, clipped(node.title)),
      svg("text", { y: 13, class: "type" }, caption(node)),
    );
  });
  const arrow = svg(
    "marker",
    { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8z" }),
  );
  const sheet = html(
    "div",
    { class: "sheet", style: `width:${width}px;height:${height}px` },
    svg("svg", { width, height }, arrow, edges, boxes),
  );
  const canvas = html("div", { class: "canvas", style: `height:${Math.min(height, 560)}px` }, sheet);
  const controls = html("div", { class: "zoom" });
  const legend = [
    nodes.some((node) => node.isDead) && "Dashed ops reach no output.",
    nodes.some((node) => node.lostAt !== null) && "Red parameters get no gradient.",
    "Choose an op for its facts.",
  ];
  const figure = html("figure", {}, canvas, controls, html("figcaption", {}, legend.filter(Boolean).join(" ")));

  function fit() {
    const scale = Math.max(SMALLEST_SCALE, Math.min(1, canvas.clientWidth / width, canvas.clientHeight / height));
    const { x, y } = layout.node(String((chosen ?? centre).index));
    /** Panzoom scales about the sheet's middle. @type {(size: number, room: number, point: number) => number} */
    const shift = (size, room, point) => {
      const slack = Math.max(0, size - room / scale) / 2;
      return (room - size) / 2 / scale + Math.max(-slack, Math.min(slack, size / 2 - point));
    };
    const start = {
      startScale: scale,
      startX: shift(width, canvas.clientWidth, x),
      startY: shift(height, canvas.clientHeight, y),
    };
    const moving = Panzoom(sheet, { canvas: true, minScale: 0.2, touchAction: "pan-y", ...start });
    canvas.addEventListener("wheel", (event) => (event.ctrlKey || event.metaKey) && moving.zoomWithWheel(event));
    controls.append(
      html("button", { "aria-label": "Zoom in", click: () => moving.zoomIn() }, "+"),
      html("button", { "aria-label": "Zoom out", click: () => moving.zoomOut() }, "−"),
    );
    return () => moving.destroy();
  }
  return { figure, fit };
}
