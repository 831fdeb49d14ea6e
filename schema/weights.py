"""What an audit found in the weights of each file. Fine-tuned copies share a program, but not these."""

from sqlalchemy import ARRAY, BigInteger, Double, Table

from ._columns import big, column, metadata, text

weights = Table(
    "weights",
    metadata,
    text("path", "The program file, as in `files`."),
    text("name", "As in `parameters`, or the result of a constant op."),
    text("dtype", "The type in which it is stored."),
    column("shape", ARRAY(BigInteger), "As it is stored."),
    big("bytes", "The size of its numbers."),
    text("digest", "SHA-256 of its numbers alone, little-endian and row by row, so equal in every format."),
    column("minimum", Double(), "The least finite number.", null=True),
    column("maximum", Double(), "The greatest finite number.", null=True),
    big(
        "nan_count", "NULL, like the range and the other counts, for complex, 8-bit float and packed types.", null=True
    ),
    big("infinity_count", "Of either sign.", null=True),
    big("zero_count", "Of either sign.", null=True),
    comment="One row for each tensor that a file loads. `audit` fills it, unless the file's scan met a fault.",
)

weight_scans = Table(
    "weight_scans",
    metadata,
    text("path", "The program file, as in `files`. One without a row has not been scanned."),
    text("stamp", "Hash of the program, and of the sizes and times of the files that were read."),
    text("fault", "`mismatch`, `damaged`, `missing`, `absent` (a graph saved alone) or `unknown`.", null=True),
    text("problem", "The fault, as a sentence.", null=True),
    text("name", "The weight at which it was met.", null=True),
    comment="One row for each file whose weights an audit has looked at.",
)
