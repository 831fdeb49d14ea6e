"""What happens to a test whose tool is not there. Paddle's environments import this too, and have no pytest."""

import os

FULL = os.environ.get("OPGRAPH_FULL") == "1"  # whether property tests and oracles run at full size


def missing(tool, command="make test"):
    import pytest

    reason = f"{tool} is not installed; run `{command}`"
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
