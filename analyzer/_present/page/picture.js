// Draws some nodes of a graph. dagre lays them out, and Panzoom moves them.

import { html, show, svg } from "./dom.js";
import { resultsTaken } from "./graph.js";
import { isMinor } from "./surroundings.js";

const LONGEST_LABEL = 30;
const SMALLEST_SCALE = 0.8; // at which labels can still be read
const TALLEST = 440;

/** @param {string} text */
const clipped = (text) => ([...text].length > LONGEST_LABEL ? `…${[...text].slice(1 - LONGEST_LABEL).join("")}` : text);

/** The type of the result that the drawn nodes take from it. @type {(node: GraphNode, nodes: GraphNode[]) => string} */
function caption(node, nodes) {
  const types = [...new Set(resultsTaken(node, nodes).map((result) => result.type))];
  const type = types.length > 1 ? "several results" : (types[0] ?? node.type);
  const text = ["op", "join", "constant"].includes(node.role) ? type : `${node.role} ${type}`.trim();
  // The names of dimensions give way first.
  return clipped(text.length > LONGEST_LABEL ? text.replace(/([a-z]\w{4})\w{2,}(?=×|$)/gi, "$1…") : text);
}

/** @param {GraphNode[]} nodes */
function laidOut(nodes) {
  const layout = new dagre.graphlib.Graph().setGraph({ nodesep: 18, ranksep: 26, marginx: 16, marginy: 22 });
  const inOrder = [...nodes].sort((a, b) => a.index - b.index);
  for (const node of inOrder) {
    const width = Math.max(clipped(node.title).length * 7.6, caption(node, nodes).length * 6.3) + 22;
    layout.setNode(String(node.index), { width, height: 40 });
  }
  for (const node of inOrder) {
    for (const source of node.sources)
      if (nodes.includes(source)) layout.setEdge(String(source.index), String(node.index), {});
  }
  dagre.layout(layout);
  const { width = 0, height = 0 } = layout.graph();
  return { nodes, layout, width, height };
}

/**
 * The first node, and each other that adjoins those before it and leaves all readable in this much room.
 * @type {(nodes: GraphNode[], room: number) => ReturnType<typeof laidOut>}
 */
function fitting(nodes, room) {
  const fits = (/** @type {{width: number, height: number}} */ { width, height }) =>
    Math.min(room / width, TALLEST / height) >= SMALLEST_SCALE;
  const whole = laidOut(nodes);
  if (fits(whole)) return whole;
  let drawing = laidOut(nodes.slice(0, 1));
  for (const node of nodes.slice(1)) {
    const adjoins = drawing.nodes.some((drawn) => drawn.sources.includes(node) || node.sources.includes(drawn));
    const larger = adjoins && laidOut([...drawing.nodes, node]);
    if (larger && fits(larger)) drawing = larger;
  }
  return drawing;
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
 * @param {GraphNode} node
 * @param {ReturnType<typeof laidOut>} drawing
 * @param {boolean} isCentre
 * @param {(node: GraphNode, result?: Result) => void} choose
 */
function nodeBox(node, { nodes, layout }, isCentre, choose) {
  const { x, y, width } = layout.node(String(node.index));
  const marks = { centre: isCentre, dead: node.isDead, lost: node.lostAt !== null || node.isBad };
  const classes = [
    "node",
    "panzoom-exclude",
    node.role,
    ...Object.entries(marks).flatMap(([name, is]) => (is ? [name] : [])),
  ];
  const click = () => choose(node, resultsTaken(node, nodes)[0]);
  const keydown = (/** @type {Event} */ event) => /** @type {KeyboardEvent} */ (event).key === "Enter" && click();
  const behaviour = { role: "button", tabindex: 0, "data-key": `node ${node.key}`, click, keydown };
  return svg(
    "g",
    { class: classes.join(" "), transform: `translate(${x} ${y})`, ...behaviour },
    svg("title", {}, node.title),
    stubs(node, nodes),
    svg("rect", { x: -width / 2, y: -20, width, height: 40, rx: 7 }),
    svg("text", { y: -2 }, clipped(node.title)),
    svg("text", { y: 13, class: "type" }, caption(node, nodes)),
  );
}

/**
 * Draws the first of the `candidates` into a figure that is on the page. Returns the box of each node that it drew.
 * @param {HTMLElement} figure
 * @param {GraphNode[]} candidates
 * @param {GraphNode[]} centres
 * @param {(node: GraphNode, result?: Result) => void} choose
 */
export function drawPicture(figure, candidates, centres, choose) {
  const drawing = fitting(candidates, figure.clientWidth - 8);
  const { nodes, layout, width, height } = drawing;
  const edges = layout.edges().map((edge) => {
    const points = layout.edge(edge).points.map((/** @type {{x: number, y: number}} */ { x, y }) => `${x},${y}`);
    return svg("polyline", { class: "edge", points: points.join(" "), "marker-end": "url(#arrow)" });
  });
  const boxes = new Map(nodes.map((node) => [node, nodeBox(node, drawing, centres.includes(node), choose)]));
  const arrow = svg(
    "marker",
    { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8z" }),
  );
  // The browser fits the drawing into the sheet, so that Panzoom's own starting point shows all of it.
  const viewBox = `0 0 ${width} ${height}`;
  const style = `max-width:${width}px;max-height:${TALLEST}px`;
  const sheet = html("div", { class: "sheet" }, svg("svg", { viewBox, style }, arrow, edges, [...boxes.values()]));
  const wheel = (/** @type {Event} */ event) => {
    const turn = /** @type {WheelEvent} */ (event);
    if (turn.ctrlKey || turn.metaKey) moving.zoomWithWheel(turn);
  };
  const legend = [
    nodes.some((node) => node.isDead) && "Dashed ops reach no output.",
    nodes.some((node) => node.lostAt !== null) && "Red parameters get no gradient.",
    nodes.some((node) => node.isBad) && "Red results are not finite.",
    "Choose an op for its facts.",
  ];
  show(
    figure,
    html("div", { class: "canvas", wheel }, sheet),
    html(
      "figcaption",
      {},
      html("span", {}, legend.filter(Boolean).join(" ")),
      html("button", { "aria-label": "Zoom in", click: () => moving.zoomIn() }, "+"),
      html("button", { "aria-label": "Zoom out", click: () => moving.zoomOut() }, "−"),
      html("button", { click: () => moving.reset() }, "Fit"),
    ),
  );
  const moving = Panzoom(sheet, { canvas: true, minScale: 0.2, touchAction: "pan-y" });
  return { boxes, release: () => moving.destroy() };
}
