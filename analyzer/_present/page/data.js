// Unpacks the audit. A program's graph stays compressed until it is shown.

import { byId } from "./dom.js";

/** @type {Record<string, {one: string, many: string}>} */
export const SEVERITIES = {
  error: { one: "Error", many: "Errors" },
  warning: { one: "Warning", many: "Warnings" },
  note: { one: "Note", many: "Notes" },
  "not-checked": { one: "Not checked", many: "Not checked" },
};
export const TONES = ["error", "warning", "known", "note", "not-checked", "clean"];

export const audit = JSON.parse(byId("data").textContent ?? "");

/** @type {Rule[]} */
export const rules = audit.rules;

/** @type {Program[]} */
export const programs = audit.programs;
for (const [index, program] of programs.entries()) Object.assign(program, { index, findings: [] });

/** @type {Finding[]} */
export const findings = [];
for (const [index, [rule, program, opId, valueId, hasFix, ...numbers]] of audit.findings.entries()) {
  const texts = numbers.map((/** @type {number} */ text) => audit.texts[text]);
  const [severity, message, remedy, place, layer, source, target, acceptedBy] = texts;
  const about = { index, rule: rules[rule], program: programs[program], opId, valueId, hasFix: hasFix > 0 };
  const words = [
    about.rule.id,
    about.rule.title,
    about.program.label,
    about.program.path,
    message,
    place,
    layer,
    source,
  ];
  const said = { severity, message, remedy, place, layer, source, target, acceptedBy };
  findings.push({ ...about, ...said, words: words.join("\n").toLowerCase() });
  about.program.findings.push(findings[index]);
}

/** @param {Finding} finding */
export const toneOf = (finding) => (finding.acceptedBy ? "known" : finding.severity);

/** The tone of its worst finding. @param {Program} program */
export function verdictOf(program) {
  const own = new Set([...program.findings.map(toneOf), program.accepted.length ? "known" : "clean"]);
  return TONES.find((tone) => own.has(tone)) ?? "clean";
}

/** @type {Map<number, Promise<GraphNode[]>>} */
const graphs = new Map();

/** @param {number} index */
export function graphOf(index) {
  const graph = graphs.get(index) ?? unpacked((byId("graphs").textContent ?? "").split(" ")[index]);
  graphs.set(index, graph);
  return graph;
}

/** @type {(packed: string) => Promise<GraphNode[]>} */
async function unpacked(packed) {
  const bytes = new Blob([Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0))]);
  const rows = await new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  /** @type {GraphNode[]} */
  const nodes = [];
  for (const [index, [role, title, type, value, opId, valueId, isDead, isTopLevel, lostAt, facts]] of rows.entries()) {
    nodes.push({
      index,
      role,
      title,
      type,
      value,
      opId,
      valueId,
      isDead,
      isTopLevel,
      lostAt,
      facts,
      sources: [],
      readers: [],
    });
  }
  for (const node of nodes) {
    for (const back of rows[node.index].at(-1)) {
      node.sources.push(nodes[node.index - back]);
      nodes[node.index - back].readers.push(node);
    }
  }
  return nodes;
}
