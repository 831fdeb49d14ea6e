// The list of findings, the keyboard, and what is drawn again when the view changes.

import { findings, SEVERITIES, toneOf } from "./data.js";
import { showDetail, showGraph } from "./detail.js";
import { byId, html, number, show } from "./dom.js";
import { matching, PAGE, showFilters } from "./filters.js";
import { showChecked, showHeader, showZoo } from "./overview.js";
import { filterBy, follow, go, view } from "./view.js";

const TABS = { "": "findings-tab", zoo: "zoo", checked: "checked" };
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @type {Finding[]} */
let matches = [];
/** @type {HTMLElement[]} */
let rows = [];

const chosenPlace = () =>
  Math.max(
    0,
    matches.findIndex((finding) => String(finding.index) === view.finding),
  );

/** @param {number} count */
function listUpTo(count) {
  byId("list").querySelector(".more")?.remove();
  for (const finding of matches.slice(rows.length, count)) {
    const row = html(
      "button",
      { class: `finding ${toneOf(finding)}`, click: () => go({ finding: String(finding.index), node: "" }) },
      html("i", {
        class: "mark",
        role: "img",
        "aria-label": finding.acceptedBy ? "Known" : SEVERITIES[finding.severity].one,
      }),
      html("span", { class: "where" }, html("b", {}, finding.program.label), html("code", {}, finding.rule.id)),
      html("span", { class: "message" }, finding.acceptedBy && "Known. ", finding.message),
    );
    rows.push(byId("list").appendChild(row));
  }
  const click = () => {
    const first = rows.length;
    listUpTo(first + PAGE);
    rows[first].focus({ preventScroll: true });
  };
  if (matches.length > rows.length)
    byId("list").append(html("button", { class: "more", click }, `${number(matches.length - rows.length)} more`));
}

function showTab() {
  const shown = TABS[/** @type {keyof TABS} */ (view.tab)] ?? TABS[""];
  for (const id of Object.values(TABS)) byId(id).hidden = id !== shown;
  for (const button of byId("tabs").children)
    button.setAttribute("aria-current", String(button.getAttribute("data-tab") === view.tab));
  if (shown === "zoo") showZoo();
  if (shown === "checked") showChecked();
}

/** @param {Set<string>} changed */
function draw(changed) {
  const isFiltered = ["severity", "rule", "group", "program", "q"].some((key) => changed.has(key));
  if (changed.has("tab")) showTab();
  if (isFiltered) {
    [matches, rows, search.value] = [matching(), [], view.q];
    showFilters(matches.length);
    const nothing = findings.length ? "No finding matches these filters." : "Nothing was found.";
    show("list", !matches.length && html("p", { class: "empty" }, nothing));
    byId("list").scrollTop = 0;
  }
  const place = chosenPlace();
  if (isFiltered || place >= rows.length) listUpTo(place + PAGE);
  if (changed.has("tab") || !rows[place]?.hasAttribute("aria-current")) {
    byId("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
    rows[place]?.setAttribute("aria-current", "true");
    if (isFiltered && place) rows[place].scrollIntoView({ block: "nearest" });
    showDetail(matches[place]);
  } else if (changed.has("node")) showGraph();
}

/** @param {number} by */
function step(by) {
  const place = chosenPlace() + by;
  if (!matches[place]) return;
  go({ finding: String(matches[place].index), node: "" }, true);
  rows[place].focus();
}

search.addEventListener("input", () => filterBy({ q: search.value }));
byId("skip").addEventListener("click", (event) => {
  event.preventDefault();
  go({ tab: "" }, true);
  (rows[chosenPlace()] ?? byId("list")).focus();
});
for (const button of byId("tabs").children)
  button.addEventListener("click", () => go({ tab: button.getAttribute("data-tab") ?? "" }));

document.addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/" && target !== search) {
    go({ tab: "" }, true);
    search.focus();
  } else if (["ArrowDown", "ArrowUp"].includes(event.key) && !view.tab && !target.closest("nav, #detail")) {
    step(event.key === "ArrowDown" ? 1 : -1);
  } else return;
  event.preventDefault();
});

showHeader();
follow(draw);
