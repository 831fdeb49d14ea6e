"""A scan of a pickle leaves the process's warnings alone."""

import io
import pickle
import warnings

import pytest

from analyzer._formats.paddle import pickles


def test_a_scan_hides_no_warning():
    """All threads share the filters, so a scan that set one could hide that a file was not audited."""

    class WarningFile(io.BytesIO):
        def read(self, size=-1):
            warnings.warn("from elsewhere in the process", stacklevel=1)
            return super().read(size)

    with pytest.warns(UserWarning, match="from elsewhere"):
        assert pickles.scan(WarningFile(pickle.dumps({"w": 1}, 2))).data == {"w": 1}


@pytest.mark.filterwarnings("error")
def test_an_odd_escape_is_damage_where_warnings_are_errors():
    assert "not a well-formed pickle" in pickles.scan(io.BytesIO(b"S'\\q'\n.")).error
