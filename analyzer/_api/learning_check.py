"""The public `Trace`, with the assertion that a traced training step reaches every trainable parameter."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from analyzer._capture.recording.tracing import Tracing
from analyzer._model.arguments import listed
from analyzer._model.text import counted, first_few
from analyzer._store.library import query


class Trace(Tracing):
    """A recording of the ops that a framework runs.

    Get one from `Repository.trace`, and use it in a `with` block, at whose end the program is stored.
    """

    def assert_learns(self, ignore: str | Iterable[str] = ()) -> None:
        """After the block: raise AssertionError, with reasons and source lines, unless each trainable parameter learns.

        It learns if it gets a gradient that is finite and not all zero, and is changed if any optimizer stepped.
        `ignore` takes glob patterns of parameters' names.
        """
        __tracebackhide__ = True
        rows = self._database.all(query("gradients.not_learning"), program=self.program.program_id)
        names: dict[str, list[str]] = {}
        for name, reason in rows:
            if not any(fnmatchcase(name, pattern) for pattern in listed(ignore)):
                names.setdefault(reason, []).append(name)
        if names:
            total = counted(sum(map(len, names.values())), "trainable parameter")
            lines = [f"  {first_few(parameters, 4)}: {reason}" for reason, parameters in names.items()]
            raise AssertionError("\n".join([f"{total} would not learn from this step.", *lines]))
        trainable = query("gradients.trainable_parameters")
        if not self._database.all(trainable, program=self.program.program_id):
            raise AssertionError("The step read no parameter that can learn.")
