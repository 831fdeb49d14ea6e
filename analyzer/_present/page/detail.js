// One finding: what it means, what to do, and the graph around it.

import { audit, graphOf, SEVERITIES, toneOf } from "./data.js";
import { byId, command, counted, factList, html, show, withCode } from "./dom.js";
import { picture } from "./picture.js";
import { around } from "./surroundings.js";
import { go, view } from "./view.js";

/** @type {Finding | undefined} */
let shownFinding;
let releasePicture = () => {};

/** @param {Finding | undefined} finding */
export function showDetail(finding) {
  shownFinding = finding;
  byId("detail").className = finding ? toneOf(finding) : "";
  if (!finding) return show("detail");
  const { rule, program, severity } = finding;
  const isActionable = severity !== "not-checked";
  const targets = (finding.target ? [finding.target] : []).flatMap((target) => ["--target", target]);
  const prefix = /(^|\/)fixed\.\w+$/.test(program.path) ? "fixed_again" : "fixed";
  show(
    "detail",
    html(
      "p",
      { class: "kind" },
      html("b", {}, html("i", { class: "mark" }), SEVERITIES[severity].one),
      finding.acceptedBy && html("b", {}, `Known: ${finding.acceptedBy}`),
      html("code", {}, rule.id),
      rule.precision && html("span", {}, `${rule.precision.replace("-", " ")} precision`),
    ),
    html("h2", {}, isActionable ? rule.title || rule.id : "This rule could not be checked"),
    html("p", { class: "message" }, withCode(finding.message)),
    isActionable &&
      finding.remedy &&
      html("p", { class: "remedy" }, html("b", {}, "What to do "), withCode(finding.remedy)),
    finding.hasFix && command("edit", program.path, "--fix", rule.id, ...targets, "-o", prefix),
    html("div", { id: "graph" }),
    factList([
      ["File", program.path || program.label],
      ["Program", !program.isUnreadable && `${program.format}, ${counted(program.ops, "op")}`],
      ["Op", finding.place],
      ["Layer", finding.layer],
      ["Source", finding.source],
    ]),
    rule.description &&
      html(
        "details",
        {},
        html("summary", {}, "What this rule means"),
        rule.description.split("\n\n").map((text) => html("p", {}, withCode(text))),
      ),
  );
  byId("detail").scrollTop = 0;
  showGraph();
}

export async function showGraph() {
  const finding = shownFinding;
  if (!finding || (finding.opId ?? finding.valueId) === null) return;
  if (finding.program.graph === null) return show("graph", html("p", { class: "remedy" }, audit.withoutGraph));
  const nodes = await graphOf(finding.program.graph);
  const centre = nodes.find((node) =>
    finding.opId === null ? node.valueId === finding.valueId : node.opId === finding.opId,
  );
  if (finding !== shownFinding || !centre) return;
  const chosen = view.node ? nodes[+view.node] : undefined;
  const first = around(centre);
  /** @param {GraphNode} node */
  const choose = (node) => go({ finding: String(finding.index), node: String(node.index) });
  const { figure, fit } = picture(!chosen || first.includes(chosen) ? first : around(chosen), {
    centre,
    chosen,
    choose,
  });
  releasePicture();
  show("graph", figure, chosen && panel(chosen, finding.program, choose), allNamed(finding, centre, nodes, choose));
  releasePicture = fit();
}

/** @type {(node: GraphNode, program: Program, choose: (node: GraphNode) => void) => HTMLElement} */
function panel(node, program, choose) {
  /** @type {(others: GraphNode[], key: string) => Child} */
  const steps = (others, key) =>
    others.length > 0 &&
    others
      .slice(0, 50)
      .map((other, place) =>
        html("button", { class: "step", "data-key": `${key} ${place}`, click: () => choose(other) }, other.title),
      );
  const canEnd = program.path && node.value && node.isTopLevel && node.role === "op";
  return html(
    "section",
    { id: "panel", "aria-label": "The chosen op" },
    html("h3", {}, node.title),
    factList([
      ["Reads", steps(node.sources, "source")],
      ["Read by", steps(node.readers, "reader")],
      ["Result", [node.value, node.type].filter(Boolean).join(": ")],
      ...node.facts,
    ]),
    canEnd && command("prune", program.path, `--to=${node.value}`, "-o", "part"),
  );
}

/**
 * The parameters of which a message names only the first few.
 * @type {(finding: Finding, centre: GraphNode, nodes: GraphNode[], choose: (node: GraphNode) => void) => Child}
 */
function allNamed(finding, centre, nodes, choose) {
  /** @param {GraphNode} node */
  const isNamed = (node) =>
    centre.role === "parameter" ? node.role === "parameter" && !node.readers.length : node.lostAt === finding.opId;
  const named = /and [\d,]+ more/.test(finding.message) ? nodes.filter(isNamed) : [];
  const steps = named.map((node) => html("button", { class: "step", click: () => choose(node) }, node.title));
  return (
    named.length > 0 &&
    html("details", { id: "named" }, html("summary", {}, `All ${counted(named.length, "parameter")}`), steps)
  );
}
