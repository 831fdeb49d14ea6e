// The filters by severity, rule, label, program and words, with the counts beside each.

import { audit, findings, programs, rules, SEVERITIES, TONES, toneOf } from "./data.js";
import { byId, counted, html, number, show } from "./dom.js";
import { filterBy, NO_VIEW, view } from "./view.js";

/** @typedef {"severity" | "rule" | "group" | "program"} Facet */

export const PAGE = 100;
let programsListed = PAGE;

/** @type {Record<Facet, (finding: Finding) => string>} */
const KEYS = {
  severity: toneOf,
  rule: (finding) => finding.rule.id,
  group: (finding) => finding.program.group,
  program: (finding) => String(finding.program.index),
};
const FACETS = /** @type {Facet[]} */ (Object.keys(KEYS));

const words = () => view.q.toLowerCase().split(/\s+/).filter(Boolean);

/** A facet leaves out its own filter, so that it still shows what else there is to choose. @param {Facet} [except] */
export function matching(except) {
  const [facets, wanted] = [FACETS.filter((facet) => facet !== except && view[facet]), words()];
  return findings.filter(
    (finding) =>
      facets.every((facet) => KEYS[facet](finding) === view[facet]) &&
      wanted.every((word) => finding.words.includes(word)),
  );
}

/** @type {(counts: number[]) => number} */
const total = (counts) => counts.reduce((sum, count) => sum + count, 0);

/** Each key's counts by tone, worst first. @type {(facet: Facet, keys: string[]) => [string, number[]][]} */
function tally(facet, keys) {
  const counts = new Map(keys.map((key) => [key, TONES.map(() => 0)]));
  for (const finding of matching(facet)) (counts.get(KEYS[facet](finding)) ?? [])[TONES.indexOf(toneOf(finding))]++;
  return [...counts].sort(([, a], [, b]) => b.map((count, tone) => count - a[tone]).find(Boolean) ?? 0);
}

/** @type {(facet: Facet, key: string, attributes: Attributes, ...children: Child[]) => HTMLElement} */
function filterButton(facet, key, attributes, ...children) {
  const click = () => filterBy({ [facet]: view[facet] === key ? "" : key });
  return html("button", { ...attributes, "data-key": key, "aria-pressed": view[facet] === key, click }, children);
}

/** Names differ most at their ends, so it is the part before the end that gives way. @param {string} name */
const keepingEnd = (name) =>
  [[...name].slice(0, -14), [...name].slice(-14)].map((part) => html("span", {}, part.join("")));

/** @type {(facet: Facet, rows: [string, number[]][], describe: (key: string) => string[]) => HTMLElement[]} */
function bars(facet, rows, describe) {
  const longest = rows.reduce((most, [, counts]) => Math.max(most, total(counts)), 1);
  return rows.map(([key, counts]) => {
    const [name, title] = describe(key);
    const parts = counts.map(
      (count, tone) => count > 0 && html("i", { class: TONES[tone], style: `width:${(100 * count) / longest}%` }),
    );
    return filterButton(
      facet,
      key,
      { title, class: total(counts) ? "" : "none" },
      html("span", { class: "name" }, keepingEnd(name)),
      html("span", { class: "bar" }, parts),
      html("span", { class: "count" }, number(total(counts))),
    );
  });
}

function showSeverities() {
  const counts = new Map(tally("severity", TONES));
  const tones = TONES.filter(
    (tone) => ["error", "warning"].includes(tone) || findings.some((finding) => toneOf(finding) === tone),
  );
  const buttons = tones.map((tone) => {
    const count = total(counts.get(tone) ?? []);
    const label = html("span", {}, html("i", { class: "mark" }), SEVERITIES[tone]?.many ?? "Known");
    return filterButton(
      "severity",
      tone,
      { class: `${tone} ${count ? "" : "none"}` },
      html("b", {}, number(count)),
      label,
    );
  });
  show("severities", buttons);
}

function showPrograms() {
  const wanted = words();
  /** @param {Program} program */
  const isNamed = ({ label, path }) => wanted.every((word) => `${label}\n${path}`.toLowerCase().includes(word));
  const rows = tally(
    "program",
    programs.map((program) => String(program.index)),
  ).filter(
    ([key, counts]) =>
      total(counts) || key === view.program || (!view.severity && !view.rule && !view.group && isNamed(programs[+key])),
  );
  const click = () => {
    programsListed += 10 * PAGE;
    showPrograms();
  };
  show(
    "programs",
    bars("program", rows.slice(0, programsListed), (key) => [programs[+key].label, programs[+key].path]),
    rows.length > programsListed &&
      html("button", { class: "more", "data-key": "more", click }, `${number(rows.length - programsListed)} more`),
  );
}

/** @param {number} matches */
export function showFilters(matches) {
  showSeverities();
  const fired = tally(
    "rule",
    rules.map((rule) => rule.id),
  ).filter(([id, counts]) => total(counts) || id === view.rule);
  show(
    "rules",
    bars("rule", fired, (id) => [id, rules.find((rule) => rule.id === id)?.title ?? ""]),
  );
  if (audit.groupBy) {
    const groups = tally("group", [...new Set(programs.map((program) => program.group))]);
    byId("by-group").hidden = false;
    show("group-title", `By ${audit.groupBy}`);
    show(
      "groups",
      bars("group", groups, (value) => [value, value]),
    );
  }
  showPrograms();
  const names = {
    severity: SEVERITIES[view.severity]?.many ?? "Known",
    rule: view.rule,
    group: view.group,
    program: programs[+view.program]?.label,
  };
  const chips = FACETS.filter((facet) => view[facet]).map((facet) =>
    html(
      "button",
      { class: "chip", "data-key": facet, title: "Remove this filter", click: () => filterBy({ [facet]: "" }) },
      names[facet],
    ),
  );
  const clear = html("button", { class: "clear", "data-key": "clear", click: () => filterBy(NO_VIEW) }, "Clear all");
  show("filters", html("span", {}, counted(matches, "finding")), chips, Boolean(chips.length || view.q) && clear);
}
