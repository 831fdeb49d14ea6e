// Unpacks the audit: its rules, programs and findings.

import { pageData } from "./dom.js";

/** @type {Record<string, {one: string, many: string}>} */
export const SEVERITIES = {
  error: { one: "Error", many: "Errors" },
  warning: { one: "Warning", many: "Warnings" },
  note: { one: "Note", many: "Notes" },
  "not-checked": { one: "Not checked", many: "Not checked" },
};
export const TONES = ["error", "warning", "known", "note", "not-checked", "clean"];

export const audit = pageData;

/** @type {Rule[]} */
export const rules = audit.rules;

/** @type {Program[]} */
export const programs = audit.programs;
for (const program of programs) Object.assign(program, { key: program.path || program.label, findings: [] });
export const programsByKey = new Map(programs.map((program) => [program.key, program]));

/** Whether a baseline or a waiver has accepted anything, so that the rest is new. */
export const hasKnown = audit.inBaseline + audit.waived > 0;

/** @type {Finding[]} */
export const findings = [];
for (const [index, [key, rule, program, opId, valueId, ...numbers]] of audit.findings.entries()) {
  const texts = numbers.map((/** @type {number} */ text) => audit.texts[text]);
  const [severity, message, remedy, fix, place, layer, source, target, acceptedBy] = texts;
  const about = { key, rule: rules[rule], program: programs[program], opId, valueId };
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
  const said = { severity, message, remedy, fix, place, layer, source, target, acceptedBy };
  findings.push({ ...about, ...said, words: words.join("\n").toLowerCase() });
  about.program.findings.push(findings[index]);
}

/** @param {Finding} finding */
export const toneOf = (finding) => (finding.acceptedBy ? "known" : finding.severity);

/** The tone of its worst finding. @param {Program} program */
export function verdictOf(program) {
  const telling = program.findings.filter((own) => !own.acceptedBy || ["error", "warning"].includes(own.severity));
  const own = new Set([...telling.map(toneOf), program.accepted.length ? "known" : "clean"]);
  return TONES.find((tone) => own.has(tone)) ?? "clean";
}

/** @type {(program: Program, severity: string) => Finding[]} */
export const unaccepted = (program, severity) =>
  program.findings.filter((own) => own.severity === severity && !own.acceptedBy);

/** The programs by their group, and then worst first. */
export const ranked = programs
  .map((program) => ({ program, tone: verdictOf(program), errors: unaccepted(program, "error").length }))
  .sort(
    (a, b) =>
      a.program.group.localeCompare(b.program.group) ||
      TONES.indexOf(a.tone) - TONES.indexOf(b.tone) ||
      b.errors - a.errors,
  );
