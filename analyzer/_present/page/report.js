
const SEVERITIES = [
  { id: "error", one: "Error", many: "Errors" },
  { id: "warning", one: "Warning", many: "Warnings" },
  { id: "note", one: "Note", many: "Notes" },
  { id: "not-checked", one: "Not checked", many: "Not checked" },
];
const PAGE = 100;

const data = JSON.parse(byId("data").textContent);
const rules = data.rules;
const programs = data.programs.map(([name, path, format, ops]) => ({ name, path, format, ops }));
const findings = data.findings.map(([level, rule, program, picture, ...texts]) => {
  const [message, op, value, layer, source] = texts.map((text) => data.texts[text]);
  const finding = { level, severity: SEVERITIES[level], rule: rules[rule], program: programs[program] };
  const words = [finding.rule.id, finding.program.name, finding.program.path, message, op, value, layer, source];
  return { ...finding, picture, message, op, value, layer, source, words: words.join("\n").toLowerCase() };
});

const filter = { severity: null, rule: null, program: null, words: [] };
const view = { matches: [], chosen: null, listed: 0, programsListed: PAGE };

// An overview leaves out its own filter, so that it still shows what else there is to choose.
function matching(except) {
  const keys = ["severity", "rule", "program"].filter((key) => key !== except && filter[key]);
  return findings.filter(
    (finding) =>
      keys.every((key) => finding[key] === filter[key]) && filter.words.every((word) => finding.words.includes(word)),
  );
}

// [thing, its counts by severity], worst first.
function tally(things, key, among) {
  const counts = new Map(things.map((thing) => [thing, [0, 0, 0, 0]]));
  for (const finding of among) counts.get(finding[key])[finding.level]++;
  return [...counts].sort(([, a], [, b]) => b[0] - a[0] || b[1] - a[1] || b[2] - a[2] || b[3] - a[3]);
}

const worst = (counts) => SEVERITIES[counts.findIndex(Boolean)]?.id ?? "clean";

function toggle(key, thing) {
  filter[key] = filter[key] === thing ? null : thing;
  update();
  document.querySelector(`[data-filter=${key}][aria-pressed=true]`)?.focus();
}

function filterButton(key, thing, attributes, ...children) {
  const behaviour = { "data-filter": key, "aria-pressed": filter[key] === thing, click: () => toggle(key, thing) };
  return html("button", { ...attributes, ...behaviour }, ...children);
}

function showHeader() {
  const byProgram = tally(programs, "program", findings);
  const [failing, doubtful] = ["error", "warning"].map((id) => byProgram.filter(([, c]) => worst(c) === id).length);
  const share = (count, what) =>
    `${number(count)} of ${counted(programs.length, "program")} ${count === 1 ? "has" : "have"} ${what}`;
  const isNew = data.inBaseline ? "new " : "";
  let verdict = `No ${isNew}errors or warnings in ${counted(programs.length, "program")}`;
  if (failing) verdict = share(failing, `${isNew}errors`);
  else if (doubtful) verdict = share(doubtful, `${isNew}warnings`);
  show("verdict", verdict);
  const scope = [
    counted(findings.length, "finding"),
    counted(rules.length, "rule"),
    counted(sum(programs.map((program) => program.ops)), "op"),
    data.inBaseline && `${number(data.inBaseline)} more in the baseline`,
    data.unlistedNotes && `${number(data.unlistedNotes)} notes not shown`,
  ];
  show("scope", present(scope).join(" · "));

  const cell = Math.max(3, Math.min(16, Math.floor(Math.sqrt(21000 / programs.length))));
  byId("map").style.cssText = `--cell:${cell - (cell > 7 ? 3 : 1)}px;--gap:${cell > 7 ? 3 : 1}px`;
  for (const [program, counts] of byProgram) {
    program.cell = html("i", { class: worst(counts), title: program.name, click: () => toggle("program", program) });
    byId("map").append(program.cell);
  }

  byId("unreadable").hidden = !data.unreadable.length;
  show(
    "unreadable",
    html("summary", {}, `${counted(data.unreadable.length, "file")} could not be read, and so not audited`),
    html("ul", {}, data.unreadable.map((error) => html("li", {}, error))),
  );
}

function showSeverities() {
  const counts = new Map(tally(SEVERITIES, "severity", matching("severity")));
  const buttons = SEVERITIES.map((severity) => {
    const count = sum(counts.get(severity));
    const label = [html("b", {}, number(count)), html("span", {}, html("i", { class: "mark" }), severity.many)];
    return filterButton("severity", severity, { class: `${severity.id} ${count ? "" : "none"}` }, label);
  });
  show("severities", buttons);
}

// Names differ most at their ends, so it is the part before the end that gives way.
function keepingEnd(name) {
  const letters = [...name];
  return [letters.slice(0, -14), letters.slice(-14)].map((part) => html("span", {}, part.join("")));
}

function facets(key, rows, describe) {
  const longest = rows.reduce((most, [, counts]) => Math.max(most, sum(counts)), 1);
  return rows.map(([thing, counts]) => {
    const [name, hint] = describe(thing);
    const parts = counts.map(
      (count, level) => count && html("i", { class: SEVERITIES[level].id, style: `width:${(100 * count) / longest}%` }),
    );
    return filterButton(
      key,
      thing,
      { title: hint, class: sum(counts) ? "" : "none" },
      html("span", { class: "name" }, keepingEnd(name)),
      html("span", { class: "bar" }, parts),
      html("span", { class: "count" }, number(sum(counts))),
    );
  });
}

function showOverview() {
  const byRule = tally(rules, "rule", matching("rule"));
  const fired = byRule.filter(([rule, counts]) => sum(counts) || rule === filter.rule);
  const silent = byRule.filter((row) => !fired.includes(row)).map(([rule]) => rule.id);
  show(
    "rules",
    facets("rule", fired, (rule) => [rule.id, rule.title]),
    silent.length && html("p", { title: silent.join("\n") }, `${counted(silent.length, "rule")} with nothing to show`),
  );

  const listsClean = !filter.severity && !filter.rule;
  const isNamed = ({ name, path }) => filter.words.every((word) => `${name}\n${path}`.toLowerCase().includes(word));
  const byProgram = tally(programs, "program", matching("program")).filter(
    ([program, counts]) => sum(counts) || program === filter.program || (listsClean && isNamed(program)),
  );
  const more = () => {
    view.programsListed += 10 * PAGE;
    showOverview();
  };
  const hidden = byProgram.length - view.programsListed;
  show(
    "programs",
    facets("program", byProgram.slice(0, view.programsListed), (program) => [program.label, program.path]),
    hidden > 0 && html("button", { class: "more", click: more }, `${number(hidden)} more`),
  );
  const shown = new Set(byProgram.map(([program]) => program));
  for (const program of programs) {
    program.cell.classList.toggle("faded", filter.program ? program !== filter.program : !shown.has(program));
  }
}

function showFilters() {
  const names = { severity: filter.severity?.many, rule: filter.rule?.id, program: filter.program?.label };
  const chips = Object.keys(names)
    .filter((key) => filter[key])
    .map((key) => html("button", { class: "chip", title: "Remove this filter", click: () => toggle(key, null) }, names[key]));
  show("filters", html("span", {}, counted(view.matches.length, "finding")), chips);
}

function listMore() {
  byId("list").querySelector(".more")?.remove();
  for (const finding of view.matches.slice(view.listed, (view.listed += PAGE))) {
    finding.row = html(
      "button",
      { class: `finding ${finding.severity.id}`, click: () => choose(finding, true) },
      html("i", { class: "mark", role: "img", "aria-label": finding.severity.one }),
      html("span", { class: "where" }, html("b", {}, finding.program.label), html("code", {}, finding.rule.id)),
      html("span", { class: "message" }, finding.message),
    );
    byId("list").append(finding.row);
  }
  const hidden = view.matches.length - view.listed;
  if (hidden > 0) byId("list").append(html("button", { class: "more", click: listMore }, `${number(hidden)} more`));
}

function picture(finding) {
  if (finding.picture === null) return null;
  const nodes = data.pictures[finding.picture].map((node) => {
    const [role, title, type] = node.slice(0, 3).map((text) => data.texts[text]);
    const isPlain = ["op", "join", "constant"].includes(role);
    return { role, title, type: isPlain ? type : `${role} ${type}`.trim(), marks: node[3], sources: node[4] };
  });
  const hasDead = nodes.some((node) => node.marks & MARKS.dead);
  return html("figure", {}, drawGraph(nodes), hasDead && html("figcaption", {}, "Dashed ops reach no output"));
}

// Rules mark code with backticks.
const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

function choose(finding, isClick) {
  view.chosen?.row.removeAttribute("aria-current");
  view.chosen = finding;
  byId("detail").className = finding?.severity.id ?? "";
  if (!finding) return show("detail");
  finding.row.setAttribute("aria-current", true);
  const { rule, program } = finding;
  const facts = {
    File: program.path || program.name,
    Program: `${program.format}, ${counted(program.ops, "op")}`,
    Op: finding.op,
    Value: finding.value,
    Layer: finding.layer,
    Source: finding.source,
  };
  const rows = Object.entries(facts).filter(([, fact]) => fact);
  show(
    "detail",
    html(
      "p",
      { class: "kind" },
      html("b", {}, html("i", { class: "mark" }), finding.severity.one),
      html("code", {}, rule.id),
      rule.precision && html("span", {}, `${rule.precision.replace("-", " ")} precision`),
    ),
    html("h2", {}, finding.severity.id === "not-checked" ? "This rule could not be checked" : rule.title || rule.id),
    html("p", { class: "message" }, finding.message),
    rule.remedy && finding.level < 3 && html("p", { class: "remedy" }, html("b", {}, "What to do "), withCode(rule.remedy)),
    picture(finding),
    html("dl", {}, rows.flatMap(([name, fact]) => [html("dt", {}, name), html("dd", {}, fact)])),
  );
  byId("detail").scrollTop = 0;
  if (isClick) byId("detail").scrollIntoView({ block: "nearest" });
}

function update() {
  Object.assign(view, { matches: matching(), listed: 0 });
  showSeverities();
  showOverview();
  showFilters();
  const nothing = findings.length ? "No finding matches these filters." : "Nothing was found.";
  show("list", !view.matches.length && html("p", { class: "empty" }, nothing));
  byId("list").scrollTop = 0;
  listMore();
  choose(view.matches[0]);
}

function step(by) {
  const index = view.matches.indexOf(view.chosen) + by;
  if (!view.matches[index]) return;
  if (index >= view.listed) listMore();
  choose(view.matches[index]);
  view.chosen.row.focus();
}

byId("search").addEventListener("input", (event) => {
  filter.words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
  update();
});

document.addEventListener("keydown", (event) => {
  const steps = { ArrowDown: () => step(1), ArrowUp: () => step(-1) };
  const keys = event.target === byId("search") ? steps : { ...steps, "/": () => byId("search").focus() };
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("nav")) return;
  event.preventDefault();
  keys[event.key]();
});

// Programs that share a name go by their paths.
const nameCounts = new Map();
for (const { name } of programs) nameCounts.set(name, (nameCounts.get(name) ?? 0) + 1);
for (const program of programs) program.label = (nameCounts.get(program.name) > 1 && program.path) || program.name;

showHeader();
update();
