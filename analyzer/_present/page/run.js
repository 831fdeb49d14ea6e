// The page of a run, a comparison or a trace: its origins, a plot along the depth, and the graphs at one point of it.

import { byId, counted, firstFew, html, pageData, show } from "./dom.js";
import { Explorer } from "./explorer.js";
import { graphOf, nodeAt } from "./graph.js";
import { barChart, linePlot } from "./plots.js";
import { follow, go, NO_VIEW, view } from "./view.js";

const ORIGINS_SHOWN = 5;
const PATH_SHOWN = 24;

/** @type {RunPage} */
const { headline, tone, lines, plot, points, origins, bars, sides } = pageData;
const placesByName = new Map(points.map((point, place) => [point.name, place]));

/** @type {(Explorer | undefined)[]} */
let explorers = [];

/** @param {Origin} origin */
const keyOf = (origin) => `${origin.title} ${origin.name}`;
const chosenOrigin = () =>
  origins.find((origin) => keyOf(origin) === view.origin) ?? (view.origin ? undefined : origins[0]);

/** @param {Partial<View>} changes */
function goToGraph(changes) {
  go({ ...NO_VIEW, ...changes });
  byId("sides").scrollIntoView({ block: "nearest" });
}

/** @param {number} place */
function choosePoint(place) {
  const origin = origins.find((own) => own.name === points[place].name);
  goToGraph(origin ? { origin: keyOf(origin) } : { origin: view.origin, point: points[place].name });
}

function showOrigins() {
  const rows = origins.map((origin) =>
    html(
      "button",
      {
        class: "finding error",
        "data-key": keyOf(origin),
        ...(origin === chosenOrigin() ? { "aria-current": "true" } : {}),
        click: () => goToGraph({ origin: keyOf(origin) }),
      },
      html("i", { class: "mark" }),
      html("b", {}, origin.title),
      html("span", { class: "message" }, origin.message),
    ),
  );
  const isGone = view.origin && !chosenOrigin();
  show(
    "origins",
    isGone && html("p", {}, "This page does not have the origin of that link."),
    firstFew(rows, ORIGINS_SHOWN),
  );
}

/** The steps from the chosen origin to an output. */
function showPath() {
  const path = chosenOrigin()?.path ?? [];
  const steps = path.map((name, step) => {
    const place = placesByName.get(name);
    const current = String(name === (view.point || path[0]));
    const click = () => place !== undefined && choosePoint(place);
    const title = (place !== undefined && step < path.length - 1 && points[place].op) || name;
    return html(
      "button",
      { class: "step", title: name, "data-key": name, "aria-current": current, click },
      step > 0 && "→ ",
      title,
    );
  });
  const title = `From the origin to ${path.at(-1)}, in ${counted(path.length - 1, "step")}`;
  show("path", path.length > 1 && [html("h2", {}, title), firstFew(steps, PATH_SHOWN)]);
}

/** Each side's nodes. Those of a single graph get the facts on their points. */
const graphsOfSides = Promise.all(sides.map(({ graph }) => (graph === null ? [] : graphOf(graph)))).then((graphs) => {
  const byOp = new Map(graphs[0].map((node) => [node.opId ?? -Number(node.valueId), node]));
  for (const { name, text, isBad, places } of plot.scale === "signed" ? points : []) {
    const node = byOp.get(places[0].opId ?? -Number(places[0].valueId));
    node?.facts.unshift([node.valueId === places[0].valueId ? "In this run" : name, text]);
    if (node && isBad) node.isBad = true;
  }
  return graphs;
});

async function showSides() {
  const graphs = await graphsOfSides;
  const about = points[placesByName.get(view.point) ?? -1] ?? chosenOrigin();
  for (const explorer of explorers) explorer?.release();
  explorers = (about?.places ?? []).map((place, side) => {
    const [nodes, last] = [graphs[side], nodeAt(graphs[side], place)];
    const before = nodes.filter((node) => node !== last && place.opIds?.includes(node.opId ?? -1));
    return (
      last &&
      new Explorer(nodes, [...before, last], sides[side].path, (address) => go({ ...address, side: String(side) }))
    );
  });
  const columns = explorers.map((explorer, side) =>
    html(
      "div",
      { class: view.point ? "note" : "error" },
      html("h3", {}, sides.length > 1 ? `${["Old", "New"][side]}: ${sides[side].name}` : about?.name),
      explorer ? [explorer.figure, explorer.panel] : html("p", { class: "caption" }, "This place is not drawn."),
    ),
  );
  show("sides", columns);
  showNodes();
}

function showNodes() {
  for (const [side, explorer] of explorers.entries()) explorer?.showNode(side === +view.side ? view : NO_VIEW);
}

show("verdict", html("span", { class: tone }, html("i", { class: "mark" })), headline);
show(
  "scope",
  lines.map((line) => html("p", {}, line)),
);
show("plot-title", plot.title);
show("plot-caption", `${plot.caption} Choose a place in it to see the graph there.`);
show("bars", bars.map(barChart));
const depthPlot = linePlot(byId("plot"), {
  ...plot,
  rows: points.map((point) => point.values),
  shaded: { name: plot.bad, places: points.flatMap((point, place) => (point.isBad ? [place] : [])) },
  origins: origins.flatMap((origin) => placesByName.get(origin.name) ?? []),
  choose: choosePoint,
  describe(place) {
    const { name, op, layer, text } = points[place];
    return `${name}${op && ` (${op}${layer && !name.startsWith(layer) ? ` in ${layer}` : ""})`}: ${text}`;
  },
});

follow((changed) => {
  if (!changed.has("origin") && !changed.has("point")) return showNodes();
  showOrigins();
  showPath();
  depthPlot.mark(placesByName.get(view.point || (chosenOrigin()?.name ?? "")) ?? -1);
  showSides();
});
