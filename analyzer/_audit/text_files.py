"""Reads the text files that users write for an audit: rules, op lists and baselines."""

from pathlib import Path

from analyzer._model.errors import OpgraphError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise OpgraphError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise OpgraphError(f"cannot read {path}: {error.strerror}.") from None
