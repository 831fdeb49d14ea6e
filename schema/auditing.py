"""Stored audit findings. They outlive their programs, which a new export replaces, so they hold no ids."""

from sqlalchemy import ARRAY, DateTime, Table, Text

from ._columns import big, column, integer, metadata, text

_RULE_TEXTS = ("rule", "default_severity", "message", "severity", "subject", "target", "needs", "yields_to")

audits = Table(
    "audits",
    metadata,
    text("audit", "The name that findings were saved under; `last` unless `--save` gave another. Unique."),
    column("saved_at", DateTime(), "When it was last saved, in UTC."),
    comment="One row for each set of saved findings. Any of them can be a baseline.",
)

audit_coverage = Table(
    "_audit_coverage",
    metadata,
    text("audit", "As in `audits`."),
    text("path", "The audited file; NULL for a program without one.", null=True),
    text("sha256", "The program, if it has no file.", null=True),
    column("rules", ARRAY(Text), "The rules that were last run on it at this time."),
    column("saved_at", DateTime(), "When, in UTC."),
    schema="_internal",
    comment="What saved audits covered, by which a merge tells a finding that was mended from one never looked for.",
)

findings = Table(
    "findings",
    metadata,
    text("audit", "As in `audits`."),
    text("rule", "The rule's id."),
    text("severity", "`error`, `warning`, `note` or `not-checked`."),
    text("program", "The name that the file gives its program."),
    text("path", "The audited file; NULL for a program without one.", null=True),
    text("sha256", "The program, as in `programs`."),
    text("message", "What was found."),
    text("op_type", "The op where it was found.", null=True),
    integer("block", "That op's block, by its index in the file.", null=True),
    integer("position", "That op's place in its block.", null=True),
    text("layer", "As in `ops`.", null=True),
    text("source", "As in `ops`.", null=True),
    text("value", "The name of the value that it is about, or else of its op's first result.", null=True),
    text("fingerprint", "The same for the same finding in a new export."),
    text("target", "The target that it is about, if it is about one.", null=True),
    comment="The findings of saved audits. Saving again replaces those of the same rule in the same file.",
)

rule_results = Table(
    "_rule_results",
    metadata,
    text("path", "As in `files`."),
    text("stamp", "Of the rules, the targets, the program and its files. The rows hold while it is the same."),
    *(text(name, "As in `_rule_rows`.", null=True) for name in _RULE_TEXTS),
    *(
        big(name, "As in `_rule_rows`. The stamp covers the program's ids.", null=True)
        for name in ("op_id", "value_id")
    ),
    schema="_internal",
    comment="What the built-in rules last gave for each file, so that an audit runs them only on what has changed.",
)
