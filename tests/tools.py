"""How much a test run does, and what happens without a tool. Paddle's environments import this, and have no pytest."""

import os

FULL = os.environ.get("OPGRAPH_FULL") == "1"  # whether property tests and oracles run at full size


def sampled(cases, every, first=0):
    """All the cases at full size, and otherwise one in `every`."""
    return list(cases) if FULL else list(cases)[first::every]


def missing(tool, command="make test"):
    import pytest

    reason = f"{tool} is not installed; run `{command}`"
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
