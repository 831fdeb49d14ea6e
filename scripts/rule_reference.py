"""Write docs/reference/rules.md from the headers of the rules.

Usage: python -m scripts.rule_reference
"""

from pathlib import Path

from analyzer._audit.rules import Rule, load

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/rules.md"

_INTRODUCTION = """\
# Audit rules

<!-- Generated from queries/audits/ by `python -m scripts.rule_reference`. -->

[Auditing](../guides/auditing.md) tells how to run them, and [Writing a rule](../guides/writing-a-rule.md) how to add
one. *Live* means that an output or a side effect needs it. An *inference program*
has outputs, and no gradient or optimizer op. The
severity is the rule's usual one: its text says where a finding gets another.

| Rule | Severity | Needs | Finds |
|---|---|---|---|
"""


def render() -> str:
    rules = load()
    rows = [
        f"| [`{r.id}`](#{r.id}) | {r.severity} | {f'`--{r.needs}`' if r.needs else ''} | {r.title} |\n" for r in rules
    ]
    return _INTRODUCTION + "".join(rows) + "".join(map(_section, rules))


def _section(rule: Rule) -> str:
    return (
        f"\n## {rule.id}\n\n"
        f"**{rule.title}.** {rule.severity.capitalize()}, {rule.precision.replace('-', ' ')} precision. "
        f"[SQL](../../queries/audits/{rule.path.name})\n\n"
        f"{rule.description}\n\n"
        f"**Remedy.** {rule.remedy_for(())}\n"
    ) + f"\n**[Fix](../guides/editing.md#fixes).** {rule.fix_text}\n" * bool(rule.fix)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
