"""What the attributes of Paddle's ops mean, in either of its formats."""

from analyzer._model.rows import Attribute

_BACKWARD, _OPTIMIZE, _RPC, _DIST, _SCHEDULE, _LOSS = 1, 2, 4, 8, 16, 256


def role_name(op_role: object) -> str | None:
    """Our name for Paddle's `op_role`, which is a bit set. None if it is absent or out of range."""
    if not isinstance(op_role, int) or not 0 <= op_role < 2 * _LOSS:
        return None
    if op_role & _SCHEDULE:
        return "schedule"
    if op_role & _OPTIMIZE:
        return "optimize"
    if op_role & (_RPC | _DIST):
        return "distributed"
    if op_role & _LOSS:
        return "seed" if op_role & _BACKWARD else "loss"
    return "backward" if op_role & _BACKWARD else "forward"


def layer_path(scope: object) -> str | None:
    """An op's name scope as the path of its layer, or None if it names none."""
    return scope if isinstance(scope, str) and scope.strip("/") else None


def true_flags(attributes: tuple[Attribute, ...]) -> set[str]:
    """The names of the attributes that are true or 1, since old converters stored flags as integers."""
    return {attribute.name for attribute in attributes if attribute.value in ("true", "1")}


def leaves_statistics_alone(kind: str, attributes: tuple[Attribute, ...]) -> bool:
    """Whether the op is a batch norm that does not update its running statistics.

    A batch norm always lists them as written, but writes them only in training.
    """
    if not kind.endswith("batch_norm"):
        return False
    flags = true_flags(attributes)
    return "use_global_stats" in flags or ("is_test" in flags and "trainable_statistics" not in flags)
