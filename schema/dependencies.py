"""What each program's nodes need, and which of them nothing needs. Both are worked out when the program is stored.

A node is an op with the results that it computes, numbered `op_id`, or any other value, numbered `-value_id`. The rows
follow from the graph, the op catalog and the SQL library, so they are made again whenever one of the last two changes.
"""

from sqlalchemy import Table

from ._columns import big, metadata, program_id, text

node_edges = Table(
    "_node_edges",
    metadata,
    program_id(),
    big("node_id", "The node that needs another."),
    big("source_node_id", "The node that it needs."),
    big("value_id", "The value that is read on the way; NULL where the need is one of structure.", null=True),
    text("reason", "`operand`, the kind of an implicit use or a flow, `decided by`, `inside` or `ends with`."),
    schema="_internal",
    comment="The one edge list behind every closure. Read it through the `dependencies` view.",
)

unneeded_nodes = Table(
    "_unneeded_nodes",
    metadata,
    program_id(),
    big("node_id", "The node."),
    schema="_internal",
    comment="The nodes that reach no output and no side effect. Read it through the `dead_ops` view.",
)
