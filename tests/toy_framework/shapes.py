"""What toynet means by its ops' arguments. `roll_up` is left untranslated on purpose."""

from analyzer._analyses.shapes.rules import elementwise, layout
from analyzer._analyses.shapes.translations.translation import Translation

TOY = Translation()
TOY.adopt(["matmul", "add", "relu", "detach"])


@TOY.rules.of("pad")
def _widen(node):
    sides = layout.in_pairs(node.sizes("pads"))
    return layout.pad(node, range(-1, -1 - len(sides), -1), sides)


@TOY.rules.of("sum")
def _total(node):
    return elementwise.reduction(node, keeps=False)
