// The list of findings, the keyboard, and what is drawn again when the view changes.

import { showDetail, showGraph } from "./detail.js";
import { byId, html, number, show } from "./dom.js";
import { FACETS, filterBy, matching, PAGE, showFilters } from "./filters.js";
import { findings, SEVERITIES, toneOf } from "./findings.js";
import { showChecked, showHeader } from "./overview.js";
import { showProgramTable } from "./programs.js";
import { follow, go, view } from "./view.js";

const TABS = { "": "findings-tab", zoo: "zoo", checked: "checked" };
const search = /** @type {HTMLInputElement} */ (byId("search"));

/** @type {Finding[]} */
let matches = [];
/** @type {HTMLElement[]} */
let rows = [];
/** @type {Finding | undefined} */
let shownFinding;

const chosenPlace = () =>
  Math.max(
    0,
    matches.findIndex((finding) => finding.key === view.finding),
  );

/** @param {number} count */
function listUpTo(count) {
  byId("list").querySelector(".more")?.remove();
  for (const finding of matches.slice(rows.length, count)) {
    const row = html(
      "button",
      {
        class: `finding ${toneOf(finding)}`,
        tabindex: -1,
        click: () => go({ finding: finding.key, node: "", result: "" }),
      },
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
  if (shown === "checked") showChecked();
}

/** @param {Set<string>} changed */
function draw(changed) {
  const isFiltered = [...FACETS, "q"].some((key) => changed.has(key));
  if (changed.has("tab")) showTab();
  if (view.tab === "zoo") showProgramTable(changed.has("tab"));
  if (isFiltered) {
    [matches, rows, search.value] = [matching(), [], view.q];
    showFilters(matches.length);
    const nothing = findings.length ? "No finding matches these filters." : "Nothing was found.";
    show("list", !matches.length && html("p", { class: "empty" }, nothing));
    byId("list").scrollTop = 0;
  }
  const place = chosenPlace();
  if (isFiltered || place >= rows.length) listUpTo(place + PAGE);
  // A link can be to a finding that its own filters hide, or that this report lacks.
  const chosen = view.finding ? findings.find((finding) => finding.key === view.finding) : matches[0];
  if (isFiltered || changed.has("tab") || !chosen || chosen !== shownFinding) {
    shownFinding = chosen;
    markRow(place, chosen === matches[place]);
    showDetail(chosen);
  } else if (changed.has("node") || changed.has("result")) showGraph();
}

/** Makes one row the list's only stop of Tab, and brings it into view. @type {(place: number, isChosen: boolean) => void} */
function markRow(place, isChosen) {
  const [list, row] = [byId("list"), rows[place]];
  for (const before of list.querySelectorAll(".finding[tabindex='0']")) {
    before.removeAttribute("aria-current");
    before.setAttribute("tabindex", "-1");
  }
  if (!row) return;
  row.tabIndex = 0;
  if (isChosen) row.setAttribute("aria-current", "true");
  const [frame, box] = [list, row].map((element) => element.getBoundingClientRect());
  if (box.bottom <= frame.top + 8 || box.top >= frame.bottom - 8)
    list.scrollTop += box.top - frame.top - frame.height / 3;
}

/** @param {number} by */
function step(by) {
  const place = chosenPlace() + by;
  if (!matches[place]) return;
  go({ finding: matches[place].key, node: "", result: "" }, "arrow keys");
  rows[place].focus();
}

search.addEventListener("input", () => filterBy({ q: search.value }, "typing"));
byId("skip").addEventListener("click", (event) => {
  event.preventDefault();
  go({ tab: "" });
  (rows[chosenPlace()] ?? byId("list")).focus();
});
for (const button of byId("tabs").children)
  button.addEventListener("click", () => go({ tab: button.getAttribute("data-tab") ?? "" }));

document.addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/" && !target.matches("input[type=search]")) {
    go({ tab: "" });
    search.focus();
  } else if (by && target.closest(".facets")) {
    /** @type {HTMLElement | null} */ (by > 0 ? target.nextElementSibling : target.previousElementSibling)?.focus();
  } else if (by && !view.tab && !target.closest("nav, #detail")) {
    step(by);
  } else return;
  event.preventDefault();
});

showHeader();
follow(draw);
