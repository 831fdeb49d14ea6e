"""What a dialect tells the shape engine."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from analyzer._analyses.shapes import rules as _all_rules  # noqa: F401 (it fills COMMON_RULES)
from analyzer._analyses.shapes.node import COMMON_RULES, Check, Node, Rule, Rules


@dataclass(frozen=True)
class Translation:
    """How one dialect's ops map to the shape rules. An op of a kind that is not in `rules` has an unknown shape."""

    rules: Rules[Rule] = field(default_factory=Rules)
    # What its runtime demands of the operands that decide no result. These run before the rules, and return nothing.
    checks: Rules[Check] = field(default_factory=Rules)
    # Whether a rule's result stands where the file states another. Only for rules tested against the runtime.
    outranks_file: bool = False
    is_strict_about_ranks: bool = False  # whether an operand of the wrong rank surely makes an op fail
    version_property: str | None = None  # the row of `program_properties` that gives `Node.version`
    result_dtype: Callable[[Node], str | None] = lambda _: None  # for ops whose kind does not tell it
    uses_catalog_defaults: bool = True  # false where the defaults of attributes differ by version
    packs_lists: bool = False  # whether a list of operands may come as one value
    has_scalars: bool = True  # if not, what is a scalar elsewhere may be stated as [1]
    stacks_loop_results: bool = False  # whether a loop's result that it does not carry has an entry for each round
    scans_batches_until: int = 0  # the last version in which a scan runs over a batch of sequences
    repeating_kinds: tuple[str, ...] = ()  # that are no loops, and yet run a body as often as the data says
    has_extensible_indices: bool = False  # whether an edit of sizes can extend the indices of a gather or a scatter

    def adopt(self, kinds: Iterable[str]) -> None:
        """Takes the common rules of these kinds, for ops whose arguments mean what those rules expect."""
        self.rules.update((kind, COMMON_RULES[kind]) for kind in kinds)
