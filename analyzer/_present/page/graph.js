
// Draws the dozen nodes around a finding in layers, from top to bottom.
const BOX = { height: 38, dot: 10, gap: 16, step: 62, margin: 22, longest: 30 };
const MARKS = { centre: 1, dead: 2, moreAbove: 4, moreBelow: 8 };

function shortened(text) {
  const letters = [...text];
  return letters.length <= BOX.longest ? text : `${letters.slice(0, 11).join("")}…${letters.slice(-18).join("")}`;
}

function textWidth(text, letterWidth) {
  return sum([...text].map((letter) => (letter.codePointAt(0) > 0x2e7f ? 1.7 : 1))) * letterWidth;
}

// Nodes come in program order, so an edge from a later node is a loop's way back.
function placeInLayers(nodes) {
  const edges = nodes.flatMap((node, index) =>
    node.sources.map((source) => ({
      upper: nodes[Math.min(source, index)],
      lower: nodes[Math.max(source, index)],
      isBack: source > index,
    })),
  );
  const above = (node) => edges.filter((edge) => edge.lower === node).map((edge) => edge.upper.layer);
  const below = (node) => edges.filter((edge) => edge.upper === node).map((edge) => edge.lower.layer);
  for (const node of nodes) node.layer = Math.max(-1, ...above(node)) + 1;
  for (const node of [...nodes].reverse()) if (below(node).length) node.layer = Math.min(...below(node)) - 1;

  const points = [...nodes];
  for (const edge of edges) {
    const bends = [];
    for (let layer = edge.upper.layer + 1; layer < edge.lower.layer; layer++) bends.push({ layer, width: 4 });
    points.push(...bends);
    edge.route = [edge.upper, ...bends, edge.lower];
  }
  const layers = [];
  for (const point of points) (layers[point.layer] ??= []).push(Object.assign(point, { x: 0, up: [], down: [] }));
  for (const { route } of edges) {
    route.slice(1).forEach((point, index) => {
      point.up.push(route[index]);
      route[index].down.push(point);
    });
  }
  return { edges, layers: layers.filter(Boolean) };
}

// Each point wants to be at the mean of its neighbours. Points that would overlap move apart as one run.
function spread(layer, side) {
  for (const point of layer) {
    point.wish = point[side].length ? sum(point[side].map((other) => other.x)) / point[side].length : point.x;
  }
  layer.sort((a, b) => a.wish - b.wish);
  const runs = [];
  for (const point of layer) {
    let run = { points: [point], width: point.width, middle: point.wish };
    while (runs.length && runs.at(-1).middle + (runs.at(-1).width + run.width) / 2 + BOX.gap > run.middle) {
      const left = runs.pop();
      const points = [...left.points, ...run.points];
      const middle = sum(points.map((member) => member.wish)) / points.length;
      run = { points, width: left.width + BOX.gap + run.width, middle };
    }
    runs.push(run);
  }
  for (const run of runs) {
    let left = run.middle - run.width / 2;
    for (const point of run.points) {
      point.x = left + point.width / 2;
      left += point.width + BOX.gap;
    }
  }
}

function drawEdge({ route, isBack }) {
  const y = (point, side) => point.layer * BOX.step + (side * (point.height ?? BOX.height)) / 2;
  const lean = (point, other) => {
    const reach = point.role === "join" ? 0 : point.width / 3;
    return point.x + Math.max(-reach, Math.min(reach, (other.x - point.x) / 3));
  };
  const steps = route.slice(1).map((to, index) => {
    const from = route[index];
    const [x1, y1, x2, y2] = [lean(from, to), y(from, 1), lean(to, from), y(to, -1)];
    return `${index ? "L" : "M"}${x1} ${y1}C${x1} ${(y1 + y2) / 2} ${x2} ${(y1 + y2) / 2 - 4} ${x2} ${y2}`;
  });
  return svg("path", {
    class: isBack ? "edge back" : "edge",
    d: steps.join(""),
    [isBack ? "marker-start" : "marker-end"]: "url(#arrow)",
  });
}

function drawNode(node) {
  const marks = Object.keys(MARKS).filter((mark) => node.marks & MARKS[mark]);
  const { width, height } = node;
  const isRound = ["input", "output", "join"].includes(node.role);
  const stub = (side) => svg("path", { class: "stub", d: `M0 ${(side * height) / 2}v${side * 14}` });
  return svg(
    "g",
    { class: ["node", node.role, ...marks].join(" "), transform: `translate(${node.x} ${node.layer * BOX.step})` },
    svg("title", {}, `${node.title}\n${node.type}`),
    marks.includes("moreAbove") && stub(-1),
    marks.includes("moreBelow") && stub(1),
    svg("rect", { x: -width / 2, y: -height / 2, width, height, rx: isRound ? height / 2 : 6 }),
    node.role !== "join" && [
      svg("text", { y: node.type ? -2 : 4 }, shortened(node.title)),
      svg("text", { class: "type", y: 12 }, shortened(node.type)),
    ],
  );
}

function drawGraph(nodes) {
  for (const node of nodes) {
    const text = Math.max(textWidth(shortened(node.title), 7.3), textWidth(shortened(node.type), 5.6));
    [node.width, node.height] = node.role === "join" ? [BOX.dot, BOX.dot] : [Math.max(64, text + 26), BOX.height];
  }
  const { edges, layers } = placeInLayers(nodes);
  for (let round = 0; round < 4; round++) {
    for (const layer of layers) spread(layer, "up");
    for (const layer of [...layers].reverse()) spread(layer, "down");
  }
  const points = layers.flat();
  const left = Math.min(...points.map((point) => point.x - point.width / 2)) - BOX.margin;
  const width = Math.max(...points.map((point) => point.x + point.width / 2)) + BOX.margin - left;
  const top = Math.min(...points.map((point) => point.layer)) * BOX.step - BOX.height / 2 - BOX.margin;
  const height = Math.max(...points.map((point) => point.layer)) * BOX.step + BOX.height / 2 + BOX.margin - top;
  const arrow = { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 5, markerHeight: 5 };
  return svg(
    "svg",
    { viewBox: `${left} ${top} ${width} ${height}`, width, role: "img", "aria-label": "The graph around the finding" },
    svg("marker", { ...arrow, orient: "auto-start-reverse" }, svg("path", { d: "M0 0L6 3L0 6z" })),
    edges.map(drawEdge),
    nodes.map(drawNode),
  );
}
