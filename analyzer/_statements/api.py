"""Methods of Repository."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._repository import Repository
    from analyzer._statements.ir import StatementIR
    from analyzer._statements.named import NamedPrograms


def statements(repository: "Repository") -> "NamedPrograms":
    """The statement programs by name, with `create`, `update`, `clear` and `runtime_cache`."""
    from analyzer._statements.named import NamedPrograms

    return NamedPrograms(repository._database)


@contextmanager
def capture_statements(
    repository: "Repository", name: str, *, min_graph_size: int | None = 0
) -> Iterator["StatementIR"]:
    """Store each subgraph that `paddle.jit.to_static(..., full_graph=False)` runs in the block.

    They become the statement programs `name/0`, `name/1` and so on. The program `name`, which `as` gives and the
    end of the block fills, calls them in the order that they ran. The views `subgraphs` and `graph_breaks` show
    where the model breaks. Paddle runs a subgraph eagerly, and so unseen, if it is smaller than `min_graph_size`;
    None leaves Paddle's own threshold. If the block raises, nothing is stored.
    """
    from analyzer._statements.capture import Capture
    from analyzer._statements.sot import watch

    named = repository.statements
    capture = Capture(named, name)
    with repository._database.transaction():  # a read-only database is refused before the model runs
        pass
    with watch(capture, min_graph_size):
        yield capture.whole
    programs = capture.finish()
    earlier = repository._database.column("SELECT name FROM main.subgraphs WHERE capture = $name", name=name)
    named._replace(programs, sorted(set(earlier) - {ir.name for ir in programs}))
