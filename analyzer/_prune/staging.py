"""Puts the files of a model in place together, or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from analyzer._errors import OpgraphError
from analyzer._formats import STAGING_SUFFIX, SUFFIXES
from analyzer._graph.cut import Source


class StagedModel:
    def __init__(self, prefix: Path, suffixes: tuple[str, ...], source: Source) -> None:
        self.prefix = prefix
        self.suffixes = suffixes  # the program's first
        # One name for each prefix, so that the next save clears what a killed one left.
        self.folder = prefix.with_name(f".{prefix.name}{STAGING_SUFFIX}")
        self.open_files = ExitStack()
        self.files: list[Path] = []
        beside = [path for path in source.path.parent.iterdir() if path.name.startswith(f"{source.path.stem}.")]
        own = [path for path in beside if path.name[len(source.path.stem) :].lower() in suffixes]
        self._sources = [path for path in (source.path, source.weights, *own) if path and path.exists()]
        for suffix in suffixes:
            self._check(suffix)

    def create(self, suffix: str) -> BinaryIO:
        return self.open_files.enter_context(self._staged(suffix).open("wb"))

    def read_program(self) -> bytes:
        self.open_files.close()
        return self._staged(self.suffixes[0]).read_bytes()

    def publish(self) -> None:
        """The program goes first and comes last, so it never lies beside another model's weights."""
        self.open_files.close()
        written = [suffix for suffix in self.suffixes if self._staged(suffix).exists()]
        for suffix in written:
            with self._staged(suffix).open("rb+") as file:
                os.fsync(file.fileno())
        for suffix in self.suffixes:
            self._final(suffix).unlink(missing_ok=True)
        for suffix in reversed(written):
            self._staged(suffix).replace(self._final(suffix))
        self.files = [self._final(suffix) for suffix in written]

    def _staged(self, suffix: str) -> Path:
        return self.folder / f"new{suffix}.part"

    def _final(self, suffix: str) -> Path:
        return self.prefix.with_name(self.prefix.name + suffix)

    def _check(self, suffix: str) -> None:
        path = self._final(suffix)
        if path.is_dir():
            raise OpgraphError(f"cannot write {path}: it is a folder. Choose another prefix.")
        if path.exists() and any(map(path.samefile, self._sources)):
            raise OpgraphError(f"{path} belongs to the source, which is never overwritten. Choose another prefix.")


@contextmanager
def staged_model(prefix: str | os.PathLike[str], suffixes: tuple[str, ...], source: Source) -> Iterator[StagedModel]:
    text = os.fspath(prefix)
    if os.path.basename(text) in ("", ".", ".."):  # noqa: PTH119 (Path drops a final slash)
        raise OpgraphError(f"{text!r} is a folder. Give a prefix for the files, such as {Path(text, 'model')}.")
    if text.endswith(tuple({own[0] for own in SUFFIXES.values()} - {suffixes[0]})):
        raise OpgraphError(
            f"a slice keeps its source's format, so it cannot be {text}. Give a prefix, without a suffix."
        )
    model = StagedModel(Path(text.removesuffix(suffixes[0])).expanduser(), suffixes, source)
    del source
    try:
        shutil.rmtree(model.folder, ignore_errors=True)
        model.folder.mkdir(parents=True)
        with model.open_files:
            yield model
            model.publish()
    except OSError as error:
        raise OpgraphError(f"cannot save {model.prefix}: {error}.") from None
    finally:
        shutil.rmtree(model.folder, ignore_errors=True)
