"""What is stored and where it came from."""

from sqlalchemy import Table

from ._columns import big, integer, metadata, program_id, refers, text

programs = Table(
    "programs",
    metadata,
    integer("program_id", "Unique in this database; not stable across a merge or a new reading.", key=True),
    text("name", "Taken from the file's name, or from its folder's if that says little. Need not be unique."),
    text("sha256", "Hash of the content, and of the sidecar's flags if there are any. Unique and stable."),
    text("format", "`pir`, `program_desc`, `onnx`, `statements` or `trace`."),
    text(
        "version",
        "The version that the file states: PIR's `4`, ProgramDesc's `2.6.2`, ONNX's IR version and not its opset.",
        null=True,
    ),
    big("size_bytes", "Size of the program file, without weights.", null=True),
    integer("reader_version", "Ingest reads a file again when an older reader made its program."),
    text("origin_sha256", "The program that this one is an edit of.", null=True),
    comment="One row for each distinct program. Programs never change.",
)

program_properties = Table(
    "program_properties",
    metadata,
    program_id(),
    text("name", "Such as `model_version`, `metadata:` and a key of ONNX's, or `op_version:` and an op type."),
    text("value", "The fact, as text."),
    comment="Facts about a whole program that only some formats have.",
)

files = Table(
    "files",
    metadata,
    text("path", "Absolute path. Unique."),
    refers(
        integer("program_id", "The program in the file; NULL if it is unreadable.", null=True), "programs.program_id"
    ),
    text("error", "Why the file is unreadable.", null=True),
    text("content_sha256", "Hash of the file's bytes when it was read.", null=True),
    text("stamp", "Sizes and times of the file and its sidecars; NULL to have it read again.", null=True),
    text("other_format", "The format of a model that opgraph does not read, such as `TFLite`.", null=True),
    comment="One row for each file that holds a model or looks as if it should.",
)

sidecar_globals = Table(
    "sidecar_globals",
    metadata,
    text("path", "The program file, as in `files`."),
    text("sidecar", "Absolute path of the pickle beside it."),
    text("name", "A global that loading the pickle would import, as `module.name`.", null=True),
    text("error", "Why the scan could not finish; `name` is then NULL.", null=True),
    comment="What an opcode scan found in the pickles beside program files. Nothing is ever unpickled.",
)

next_ids = Table(
    "_next_ids",
    metadata,
    text("name", "An id column."),
    big("next_id", "Its first unused id."),
    schema="_internal",
    comment="Ids are never used twice, so a stale id finds nothing rather than something else.",
)

written_files = Table(
    "_written_files",
    metadata,
    text("path", "Absolute path, when it was written."),
    text("stamp", "Its inode, size and modification time, which show that it is untouched since."),
    schema="_internal",
    comment="The files of the models that opgraph wrote. A later output may replace these, even if they are stored.",
)

library = Table(
    "_library",
    metadata,
    text(
        "type",
        "`TABLE`, `VIEW`, `MACRO`, `MACRO TABLE`, their `FINGERPRINT` and `EDITION`, the last `FOLDER`, how many "
        "graphs are `KEPT`, or `DIALECT` and the name of one from outside the package.",
    ),
    text("name", "The object's name."),
    schema="_internal",
    comment="The objects that opgraph installed. All others are the user's, and are left alone.",
)
