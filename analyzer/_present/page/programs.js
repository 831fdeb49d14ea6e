// The table of all programs.

import { byId, compact, counted, html, number, show } from "./dom.js";
import { openProgram, PAGE } from "./filters.js";
import { audit, hasKnown, ranked, TONES, unaccepted } from "./findings.js";
import { go, remember, view } from "./view.js";

/**
 * @typedef {(typeof ranked)[number]} Row
 * @typedef {{title: string, order: (row: Row) => string | number, cell: (row: Row) => HTMLElement, isNumber?: boolean}} Column
 */

const finder = /** @type {HTMLInputElement} */ (byId("find"));
const byFamily = /** @type {HTMLInputElement} */ (byId("by-family"));
let rowsListed = PAGE;

/** @param {Program} program */
const newFindings = (program) => program.findings.filter((own) => !own.acceptedBy && own.severity !== "not-checked");

/** Its tone and its text. An error that is about no target counts for all. @type {(program: Program, target: string) => string[]} */
function verdictFor(program, target) {
  const isOtherFormat = program.isUnreadable && unaccepted(program, "not-checked").length;
  if (isOtherFormat || !Object.hasOwn(program.targets, target)) return ["", "-"];
  const errors = program.findings.filter((own) => own.severity === "error" && [target, ""].includes(own.target));
  const count = errors.filter((own) => !own.acceptedBy).length;
  if (count) return ["error", counted(count, "error")];
  if (errors.length || program.accepted.some((own) => [target, ""].includes(own))) return ["known", "fails, known"];
  const isUnchecked = program.findings.some((own) => own.severity === "not-checked" && own.target === target);
  const text = isUnchecked ? "not checked" : program.targets[target];
  return [text === "ok" ? "clean" : "not-checked", text];
}

/** @param {Program} program */
function macsText({ macs, hasUncountedOps, isUnreadable }) {
  if (!macs) return isUnreadable ? "" : "unknown";
  const short = macs.replace(/(?<![\w.])\d{4,}/g, (own) => compact(+own));
  return short.length > 24 ? "depends on sizes" : `${hasUncountedOps ? "at least " : ""}${short}`;
}

/** @type {(title: string, text: (program: Program) => string) => Column} */
const textColumn = (title, text) => ({
  title,
  order: ({ program }) => text(program),
  cell: ({ program }) => html("td", {}, text(program)),
});

/** The largest come first, and the unknown last. @type {(title: string, size: (program: Program) => number, text: (program: Program) => string) => Column} */
const numberColumn = (title, size, text) => ({
  title,
  isNumber: true,
  order: ({ program }) => (Number.isNaN(size(program)) ? 1 : -size(program)),
  cell: ({ program }) => html("td", { class: "number" }, text(program)),
});

/** @param {Row} row */
function nameCell({ program, tone }) {
  const click = () => {
    remember({ row: program.key });
    openProgram(program);
  };
  const mark = html("i", { class: "mark", role: "img", "aria-label": tone });
  return html("th", { scope: "row", class: tone }, mark, html("button", { click }, program.label));
}

/** @param {Row} row */
function reasonCell({ program, tone }) {
  const worst = newFindings(program)[0] ?? program.findings[0];
  return html("td", { class: "reason" }, worst?.message ?? (tone === "known" ? "Its errors are known." : ""));
}

/** @type {(target: string) => Column} */
const targetColumn = (target) => ({
  title: target,
  order: ({ program }) => [...TONES, ""].indexOf(verdictFor(program, target)[0]),
  cell({ program }) {
    const [tone, text] = verdictFor(program, target);
    return html("td", { class: tone }, tone && html("i", { class: "mark" }), text);
  },
});

/** @type {Column[]} */
const COLUMNS = [
  { title: "Program", order: (/** @type {Row} */ row) => row.program.label, cell: nameCell },
  audit.groupBy && textColumn(audit.groupBy, (program) => program.group),
  { title: "Worst finding", order: (/** @type {Row} */ row) => TONES.indexOf(row.tone), cell: reasonCell },
  hasKnown &&
    numberColumn(
      "New",
      (own) => newFindings(own).length,
      (own) => number(newFindings(own).length),
    ),
  ...audit.targets.map(targetColumn),
  textColumn("Format", (program) => program.format),
  textColumn("Family", (program) => program.family),
  numberColumn(
    "Parameters",
    (program) => program.parameters ?? Number.NaN,
    ({ parameters, isUnreadable }) => (isUnreadable ? "" : parameters === null ? "unknown" : compact(parameters)),
  ),
  numberColumn("MACs", (program) => Number(program.macs || Number.NaN), macsText),
].filter(Boolean);

const alphabetical = new Intl.Collator("en", { numeric: true }).compare;

/** The rows that the search finds, in the chosen order. A minus before a column's title reverses it. */
function chosenRows() {
  const wanted = view.find.toLowerCase().split(/\s+/);
  const rows = ranked.filter(({ program: { label, path, format, family, group } }) => {
    const said = [label, path, format, family, group].join("\n").toLowerCase();
    return wanted.every((word) => said.includes(word));
  });
  const column = COLUMNS.find(({ title }) => [title, `-${title}`].includes(view.sort));
  if (column) {
    const orders = new Map(rows.map((row) => [row, column.order(row)]));
    rows.sort((a, b) => {
      const [first, second] = (view.sort === column.title ? [a, b] : [b, a]).map((row) => orders.get(row));
      return typeof first === "number" ? first - Number(second) : alphabetical(String(first), String(second));
    });
  }
  if (view.families)
    rows.sort(({ program: a }, { program: b }) => +!a.family - +!b.family || alphabetical(a.family, b.family));
  return rows;
}

/** @param {Column} column */
function heading({ title, isNumber }) {
  const [first, second] = isNumber ? ["descending", "ascending"] : ["ascending", "descending"];
  const way = view.sort === title ? first : view.sort === `-${title}` ? second : "none";
  const click = () => go({ sort: view.sort === title ? `-${title}` : title, row: "" });
  const attributes = { scope: "col", "aria-sort": way, class: isNumber ? "number" : "" };
  return html("th", attributes, html("button", { "data-key": title, click }, title));
}

/** @param {boolean} isOpening */
export function showProgramTable(isOpening) {
  [finder.value, byFamily.checked] = [view.find, Boolean(view.families)];
  const rows = chosenRows();
  rowsListed = Math.max(rowsListed, rows.findIndex((row) => row.program.key === view.row) + 1);
  const lines = rows.slice(0, rowsListed).map((row, place) => {
    const { family, key } = row.program;
    const startsFamily = view.families && family !== rows[place - 1]?.program.family;
    const size = startsFamily ? rows.filter((other) => other.program.family === family).length : 0;
    const title = `${family ? `The family of ${family}` : "In no family"}: ${counted(size, "program")}`;
    return [
      startsFamily &&
        html("tr", { class: "family" }, html("th", { colspan: COLUMNS.length, scope: "colgroup" }, title)),
      html(
        "tr",
        key === view.row ? { "aria-current": "true" } : {},
        COLUMNS.map((column) => column.cell(row)),
      ),
    ];
  });
  const click = () => {
    rowsListed += 10 * PAGE;
    showProgramTable(false);
  };
  show(
    "table",
    html("table", {}, html("thead", {}, html("tr", {}, COLUMNS.map(heading))), html("tbody", {}, lines)),
    !rows.length && html("p", { class: "empty" }, "No program matches."),
    rows.length > rowsListed && html("button", { class: "more", click }, `${number(rows.length - rowsListed)} more`),
  );
  const left = /** @type {HTMLElement | null} */ (byId("table").querySelector("[aria-current] button"));
  if (isOpening) left?.focus();
}

finder.addEventListener("input", () => go({ find: finder.value, row: "" }, "typing in the table"));
byFamily.addEventListener("change", () => go({ families: byFamily.checked ? "yes" : "", row: "" }));
