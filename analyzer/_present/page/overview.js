// The headline, the table of all programs, and what was checked.

import { audit, findings, programs, rules, TONES, verdictOf } from "./data.js";
import { byId, counted, factList, html, number, show, withCode } from "./dom.js";
import { PAGE } from "./filters.js";
import { filterBy, NO_VIEW } from "./view.js";

/** @type {(program: Program, severity: string) => Finding[]} */
const unaccepted = (program, severity) =>
  program.findings.filter((own) => own.severity === severity && !own.acceptedBy);

const ranked = programs
  .map((program) => ({ program, tone: verdictOf(program), errors: unaccepted(program, "error").length }))
  .sort(
    (a, b) =>
      a.program.group.localeCompare(b.program.group) ||
      TONES.indexOf(a.tone) - TONES.indexOf(b.tone) ||
      b.errors - a.errors,
  );

/** @param {Program} program */
const openProgram = (program) => filterBy({ ...NO_VIEW, program: String(program.index) });

function headline() {
  const readable = ranked.filter(({ program }) => !program.isUnreadable);
  const unreadable = ranked.filter(({ program, tone }) => program.isUnreadable && tone === "error").length;
  const isNew = audit.inBaseline ? "new " : "";
  const shares = ["error", "warning"].map((tone) => {
    const count = readable.filter((row) => row.tone === tone).length;
    return (
      count &&
      `${number(count)} of ${counted(readable.length, "program")} ${count === 1 ? "has" : "have"} ${isNew}${tone}s`
    );
  });
  const worst = shares.find(Boolean);
  const lost = unreadable && `${counted(unreadable, "file")} could not be read`;
  if (worst || lost) return [worst, lost].filter(Boolean).join(", and ");
  return readable.length
    ? `No ${isNew}errors or warnings in ${counted(readable.length, "program")}`
    : "Nothing was audited";
}

export function showHeader() {
  const others = programs.filter((program) => program.isUnreadable && unaccepted(program, "not-checked").length).length;
  show("verdict", headline());
  const scope = [
    counted(findings.length, "finding"),
    counted(rules.filter((rule) => !rule.skipped).length, "rule"),
    audit.targets.length ? `for ${audit.targets.join(", ")}` : "no target",
    audit.inBaseline && `${number(audit.inBaseline)} known from the baseline`,
    others && `${counted(others, "model")} in another format not audited`,
    audit.unlistedNotes && `${number(audit.unlistedNotes)} notes not shown`,
  ];
  show("scope", scope.filter(Boolean).join(" · "));
  const cell = Math.max(3, Math.min(16, Math.floor(Math.sqrt(19000 / programs.length))));
  byId("map").style.cssText = `--cell:${cell - (cell > 7 ? 3 : 1)}px;--gap:${cell > 7 ? 3 : 1}px`;
  show(
    "map",
    ranked.map(({ program, tone }) =>
      html("i", { class: tone, title: program.label, click: () => openProgram(program) }),
    ),
  );
}

/** An error that is about no target counts for all. @type {(program: Program, target: string) => HTMLElement} */
function targetCell(program, target) {
  const isOtherFormat = program.isUnreadable && unaccepted(program, "not-checked").length;
  if (isOtherFormat || program.targets?.includes(target) === false) return html("td", {}, "-");
  const errors = unaccepted(program, "error").filter((own) => [target, ""].includes(own.target)).length;
  const isUnchecked = unaccepted(program, "not-checked").some((own) => own.target === target);
  let [tone, text] = isUnchecked ? ["not-checked", "not checked"] : ["clean", "ok"];
  if (program.accepted.some((own) => [target, ""].includes(own))) [tone, text] = ["known", "fails, known"];
  if (errors) [tone, text] = ["error", counted(errors, "error")];
  return html("td", { class: tone }, html("i", { class: "mark" }), text);
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {{program: Program, tone: string}} row */
function programRow({ program, tone }) {
  const fresh = program.findings.filter((own) => !own.acceptedBy && own.severity !== "not-checked");
  const reason = (fresh[0] ?? program.findings[0])?.message ?? (tone === "known" ? "Its errors are known." : "");
  const macs = /^\d+$/.test(program.macs)
    ? compact.format(+program.macs)
    : program.macs.replace(/\d{4,}/g, (own) => compact.format(+own));
  return html(
    "tr",
    {},
    html(
      "th",
      { scope: "row", class: tone },
      html("i", { class: "mark", role: "img", "aria-label": tone }),
      html("button", { click: () => openProgram(program) }, program.label),
    ),
    Boolean(audit.groupBy) && html("td", {}, program.group),
    html("td", { class: "reason" }, reason),
    audit.inBaseline > 0 && html("td", { class: "number" }, number(fresh.length)),
    audit.targets.map((/** @type {string} */ target) => targetCell(program, target)),
    html("td", {}, program.format),
    html("td", {}, program.family),
    html("td", { class: "number" }, program.parameters === null ? "" : compact.format(program.parameters)),
    html("td", { class: "number", title: program.macs }, macs.length > 24 ? "depends on sizes" : macs),
  );
}

export function showZoo(listed = PAGE) {
  const titles = [
    "Program",
    audit.groupBy,
    "Worst finding",
    audit.inBaseline && "New",
    ...audit.targets,
    "Format",
    "Family",
    "Parameters",
    "MACs",
  ];
  const click = () => showZoo(listed + 10 * PAGE);
  show(
    "zoo",
    html(
      "table",
      {},
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          titles.filter(Boolean).map((title) => html("th", { scope: "col" }, title)),
        ),
      ),
      html("tbody", {}, ranked.slice(0, listed).map(programRow)),
    ),
    ranked.length > listed && html("button", { class: "more", click }, `${number(ranked.length - listed)} more`),
  );
}

export function showChecked() {
  const [skipped, run] = [true, false].map((is) => rules.filter((rule) => Boolean(rule.skipped) === is));
  show(
    "checked",
    html("h2", {}, "Targets"),
    html(
      "p",
      {},
      audit.targets.join(", ") || "None, so nothing here says whether a runtime or a converter takes these models.",
    ),
    skipped.length > 0 && [
      html("h2", {}, `Not run: ${counted(skipped.length, "rule")}`),
      factList(skipped.map((rule) => [rule.id, withCode(`${rule.title}. ${rule.skipped}`)])),
    ],
    html("h2", {}, `Run: ${counted(run.length, "rule")}`),
    factList(run.map((rule) => [rule.id, rule.title || "A rule of your own"])),
  );
}
