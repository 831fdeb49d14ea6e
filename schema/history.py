"""Models, their versions and labels, and the graphs that no file holds any more. Read them through the views."""

from sqlalchemy import ARRAY, Column, DateTime, Table, Text

from analyzer._model.kept_tables import KEPT_PREFIX, KEPT_TABLES

from . import graph, store  # noqa: F401 (they define the tables that are copied here)
from ._columns import big, column, metadata, text

models = Table(
    "_models",
    metadata,
    text("model_key", "Stays the same when the model is moved or renamed."),
    text("name", "Unique. It is made from the model's path."),
    text("path_before", "The path of its file, or the part of that before the folder of a version."),
    text("path_after", "The part after the folder of a version; NULL if it has no such folders.", null=True),
    text("folder_inode", "The inode of its folder, which a move keeps.", null=True),
    schema="_internal",
    comment="One row for each thing that a team names, labels and exports again.",
)

versions = Table(
    "_versions",
    metadata,
    text("version_key", "Stays the same when a merge renumbers the versions."),
    text("model_key", "As in `_models`."),
    text("folder", "The name of the version's folder, if the model has such folders.", null=True),
    text("sha256", "Its program, as in `programs`."),
    text("weights_sha256", "Hash of its files of weights; empty if it has none, NULL if not hashed yet.", null=True),
    text("weights_stamp", "Their sizes and times when they were last seen.", null=True),
    column("first_seen", DateTime(), "When it was first stored, in UTC."),
    big("removed_before", "How many versions right before it were removed, whose numbers stay unused.", null=True),
    text("format", "As in `history`."),
    *(big(name, "As in `history`.", null=True) for name in ("ops", "parameters", "parameter_bytes", "macs")),
    text("macs_formula", "As in `history`; NULL until the cost is counted.", null=True),
    *(column(name, ARRAY(Text), "As in `history`.", null=True) for name in ("inputs", "outputs", "rules", "targets")),
    schema="_internal",
    comment="One row for each program with some weights that a model has been.",
)

version_findings = Table(
    "_version_findings",
    metadata,
    text("version_key", "As in `_versions`."),
    text("identity", "The finding's fingerprint without the model's name, so that it outlasts a renaming."),
    *(text(name, "As in `findings`.") for name in ("rule", "severity", "message")),
    text("target", "As in `findings`.", null=True),
    schema="_internal",
    comment="What each rule found when it last ran on a version.",
)

labels = Table(
    "_labels",
    metadata,
    text("model_key", "As in `_models`."),
    text("version_key", "As in `_versions`; NULL for a label of the whole model.", null=True),
    text("key", "The label's name."),
    text("value", "NULL once it is removed, so that a merge does not bring it back.", null=True),
    column("set_at", DateTime(), "When, in UTC. In a merge the later one wins."),
    schema="_internal",
    comment="The labels that users gave.",
)

for _name in KEPT_TABLES:
    Table(
        f"{KEPT_PREFIX}{_name}",
        metadata,
        *(Column(original.name, original.type, comment=f"As in `{_name}`.") for original in metadata.tables[_name].c),
        schema="_internal",
        comment=f"The rows of `{_name}` for the earlier versions whose graphs are kept. They keep their ids.",
    )
