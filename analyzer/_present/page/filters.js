// The filters by severity, rule, label, program and words, with the counts beside each.

import { byId, counted, html, keepingEnd, number, show } from "./dom.js";
import { audit, findings, programs, programsByKey, rules, SEVERITIES, TONES, toneOf } from "./findings.js";
import { go, NO_VIEW, view } from "./view.js";

/** @typedef {"age" | "severity" | "rule" | "group" | "program"} Facet */

export const PAGE = 100;
let programsListed = PAGE;

/** @type {Record<Facet, (finding: Finding) => string>} */
const KEYS = {
  age: (finding) => (finding.acceptedBy ? "known" : "new"),
  severity: toneOf,
  rule: (finding) => finding.rule.id,
  group: (finding) => finding.program.group,
  program: (finding) => finding.program.key,
};
export const FACETS = /** @type {Facet[]} */ (Object.keys(KEYS));

/** @type {(changes: Partial<View>, gesture?: string) => void} */
export const filterBy = (changes, gesture) => go({ ...changes, tab: "", finding: "", node: "", result: "" }, gesture);

/** @param {Program} program */
export const openProgram = (program) => filterBy({ ...NO_VIEW, program: program.key });

/** What is chosen of a facet. Only severities can be chosen together. @param {Facet} facet */
const chosenOf = (facet) => (facet === "severity" ? view.severity.split(",") : [view[facet]]).filter(Boolean);

/** @type {(facet: Facet, key: string) => void} */
function toggle(facet, key) {
  const others = facet === "severity" ? chosenOf(facet).filter((own) => own !== key) : [];
  filterBy({ [facet]: (chosenOf(facet).includes(key) ? others : [...others, key]).join(",") });
}

const words = () => view.q.toLowerCase().split(/\s+/).filter(Boolean);

/** A facet leaves out its own filter, so that it still shows what else there is to choose. @param {Facet} [except] */
export function matching(except) {
  const facets = FACETS.filter((facet) => facet !== except && view[facet]);
  const [chosen, wanted] = [facets.map(chosenOf), words()];
  return findings.filter(
    (finding) =>
      facets.every((facet, place) => chosen[place].includes(KEYS[facet](finding))) &&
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
  const behaviour = { "aria-pressed": chosenOf(facet).includes(key), click: () => toggle(facet, key) };
  return html("button", { ...attributes, "data-key": key, ...behaviour }, children);
}

/** @type {(facet: Facet, rows: [string, number[]][], describe: (key: string) => string[]) => HTMLElement[]} */
function bars(facet, rows, describe) {
  const longest = rows.reduce((most, [, counts]) => Math.max(most, total(counts)), 1);
  // Tab stops at one button of a list, and the arrow keys lead to the others.
  const stop = rows.find(([key]) => key === view[facet]) ?? rows[0];
  return rows.map(([key, counts]) => {
    const [name, title] = describe(key);
    const parts = counts.map(
      (count, tone) => count > 0 && html("i", { class: TONES[tone], style: `width:${(100 * count) / longest}%` }),
    );
    return filterButton(
      facet,
      key,
      { title, tabindex: key === stop[0] ? 0 : -1, class: total(counts) ? "" : "none" },
      keepingEnd(name),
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
  const fresh = total(new Map(tally("age", ["new"])).get("new") ?? []);
  const newButton = filterButton("age", "new", { class: "new" }, html("b", {}, number(fresh)), html("span", {}, "New"));
  show("severities", tones.includes("known") && newButton, buttons);
}

function showPrograms() {
  const wanted = words();
  /** @param {string} key */
  const describe = (key) => [programsByKey.get(key)?.label ?? key, programsByKey.get(key)?.path ?? ""];
  /** @param {string} key */
  const isNamed = (key) => wanted.every((word) => describe(key).join("\n").toLowerCase().includes(word));
  const listsClean = FACETS.every((facet) => facet === "program" || !view[facet]);
  const rows = tally(
    "program",
    programs.map((program) => program.key),
  ).filter(([key, counts]) => total(counts) || key === view.program || (listsClean && isNamed(key)));
  const click = () => {
    programsListed += 10 * PAGE;
    showPrograms();
  };
  show(
    "programs",
    bars("program", rows.slice(0, programsListed), describe),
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
  /** @type {(facet: Facet, key: string) => string} */
  const nameOf = (facet, key) =>
    ({
      age: "New",
      severity: SEVERITIES[key]?.many ?? "Known",
      rule: key,
      group: key,
      program: programsByKey.get(key)?.label,
    })[facet] ?? key;
  const chips = FACETS.flatMap((facet) =>
    chosenOf(facet).map((key) =>
      html(
        "button",
        { class: "chip", "data-key": `${facet} ${key}`, title: "Remove this filter", click: () => toggle(facet, key) },
        nameOf(facet, key),
      ),
    ),
  );
  const clear = html("button", { class: "clear", "data-key": "clear", click: () => filterBy(NO_VIEW) }, "Clear all");
  show("filters", html("span", {}, counted(matches, "finding")), chips, Boolean(chips.length || view.q) && clear);
}
