// The headline, and what was checked.

import { byId, counted, factList, html, number, show, withCode } from "./dom.js";
import { openProgram } from "./filters.js";
import { audit, findings, hasKnown, programs, ranked, rules, unaccepted } from "./findings.js";

// A file that was not read is listed under one of these, which are no rules.
const realRules = rules.filter((rule) => !["unreadable-file", "other-format"].includes(rule.id));

function headline() {
  const readable = ranked.filter(({ program }) => !program.isUnreadable);
  const unreadable = ranked.filter(({ program, tone }) => program.isUnreadable && tone === "error").length;
  const isNew = hasKnown ? "new " : "";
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
  return readable.length || hasKnown
    ? `No ${isNew}errors or warnings in ${counted(readable.length, "program")}`
    : "Nothing was audited";
}

export function showHeader() {
  const others = programs.filter((program) => program.isUnreadable && unaccepted(program, "not-checked").length).length;
  const excused = ranked.filter(({ program, tone }) => program.isUnreadable && tone === "known").length;
  show("verdict", headline());
  const scope = [
    counted(findings.length, "finding"),
    counted(realRules.filter((rule) => !rule.skipped).length, "rule"),
    audit.targets.length ? `for ${audit.targets.join(", ")}` : "no target",
    audit.sizes.length && `at ${audit.sizes.join(", ")}`,
    audit.inBaseline && `${number(audit.inBaseline)} in the baseline`,
    audit.waived && `${number(audit.waived)} waived`,
    excused && `${counted(excused, "file")} known to be unreadable`,
    others && `${counted(others, "model")} in another format not audited`,
    audit.unlistedNotes && `${counted(audit.unlistedNotes, "note")} not shown`,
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

export function showChecked() {
  const [skipped, run] = [true, false].map((is) => realRules.filter((rule) => Boolean(rule.skipped) === is));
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
