// One finding: what it means, what to do, and the graph around it.

import { byId, counted, factList, html, number, show, withCode } from "./dom.js";
import { Explorer } from "./explorer.js";
import { programsByKey, SEVERITIES, toneOf } from "./findings.js";
import { graphOf, nodeAt } from "./graph.js";
import { linePlot } from "./plots.js";
import { go, view } from "./view.js";

/** @type {Explorer | undefined} */
let explorer;
/** @type {{release: () => void}[]} */
let versionPlots = [];

/** @param {Finding | undefined} finding */
export function showDetail(finding) {
  for (const drawn of [explorer, ...versionPlots]) drawn?.release();
  [explorer, versionPlots] = [undefined, []];
  byId("detail").className = finding ? toneOf(finding) : "";
  const program = finding?.program ?? programsByKey.get(view.program);
  const graph = html("div", { id: "graph" });
  show("detail", finding ? aboutFinding(finding, graph) : whatIsGone());
  if (program?.versions.length) showVersions(program);
  byId("detail").scrollTop = 0;
  if (finding) explore(finding, graph);
}

/** Says so if the address is from another report. */
function whatIsGone() {
  const what = view.finding ? "finding" : view.program && !programsByKey.has(view.program) && "program";
  const cause = what === "finding" ? "It was mended, its file has moved, or it was not looked for." : "";
  return what && [html("h2", {}, `This report does not have the ${what} of that link`), html("p", {}, cause)];
}

/** @type {(finding: Finding, graph: HTMLElement) => Child} */
function aboutFinding(finding, graph) {
  const { rule, program, severity } = finding;
  const isActionable = severity !== "not-checked";
  return [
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
    finding.fix && html("code", { class: "command" }, finding.fix),
    graph,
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
  ];
}

/** @param {Program} program */
function showVersions({ versions }) {
  const holders = [html("div", {}), html("div", {})];
  const title = html("h3", {}, `This model's last ${counted(versions.length, "version")}`);
  byId("detail").append(html("section", { id: "versions" }, title, holders));
  /** @param {number} place */
  function describe(place) {
    const [name, parameters, errors, warnings] = versions[place];
    const found = errors === null ? "not audited" : `${counted(errors, "error")}, ${counted(warnings ?? 0, "warning")}`;
    return `Version ${name}: ${parameters === null ? "unknown" : number(parameters)} parameters, ${found}`;
  }
  const shared = { scale: "linear", labels: versions.map(([name]) => name), describe, height: 120 };
  const sizes = { title: "Parameters by version", series: ["parameters"], rows: versions.map((own) => [own[1]]) };
  const found = {
    title: "Findings by version",
    series: ["errors", "warnings"],
    rows: versions.map((own) => [own[2], own[3]]),
  };
  const plots = [
    linePlot(holders[0], { ...shared, ...sizes }),
    linePlot(holders[1], { ...shared, ...found, colours: ["--error", "--warning"] }),
  ];
  plots[1].mark(versions.length - 1);
  versionPlots = plots;
}

/** @type {(finding: Finding, holder: HTMLElement) => Promise<void>} */
async function explore(finding, holder) {
  if ((finding.opId ?? finding.valueId) === null) return;
  const leftOut = "This program's graph was left out, to keep the page small. Audit it alone to see it.";
  if (finding.program.graph === null) return show(holder, html("p", { class: "remedy" }, leftOut));
  const nodes = await graphOf(finding.program.graph);
  const centre = nodeAt(nodes, finding);
  if (!holder.isConnected || !holder.clientWidth || !centre) return;
  explorer = new Explorer(nodes, [centre], finding.program.path, (address) => go({ finding: finding.key, ...address }));
  show(holder, explorer.figure, explorer.panel, allNamed(finding, centre, nodes, explorer.choose));
  showGraph();
}

export const showGraph = () => explorer?.showNode(view);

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
