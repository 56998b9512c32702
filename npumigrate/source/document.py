"""A script or notebook as it is stored: from bytes to `Source`, and from edited text back to bytes."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import TYPE_CHECKING

from npumigrate.errors import NpumigrateError
from npumigrate.source.encoding import decode_source
from npumigrate.source.text import Source, split_lines

if TYPE_CHECKING:
    from npumigrate.source.notebook import Notebook

SOURCE_LIMIT_MB = 10
NOTEBOOK_LIMIT_MB = 200


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def read_bytes(path: Path) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise NpumigrateError("is not a regular file")
        _refuse_if_large(status.st_size, is_notebook(path))
        return path.read_bytes()
    except OSError as error:
        raise NpumigrateError(f"cannot be read: {error.strerror}") from None


def _refuse_if_large(size: int, notebook: bool) -> None:
    limit, kind = (NOTEBOOK_LIMIT_MB, "a notebook") if notebook else (SOURCE_LIMIT_MB, "source code")
    if size > limit * 2**20:
        raise NpumigrateError(f"is too large: {size / 2**20:.1f} MB, and the limit for {kind} is {limit} MB")


class Document:
    def __init__(self, data: bytes, notebook: bool = False) -> None:
        _refuse_if_large(len(data), notebook)
        self.data = data
        self.notebook: Notebook | None = None
        text, encoding = decode_source(data)
        if notebook:
            # Scripts do not pay for importing json.
            from npumigrate.source.notebook import Notebook

            self.notebook = Notebook(text)
            text = self.notebook.code
            _refuse_if_large(len(text), notebook=False)
        self.source = Source(text, encoding, notebook)

    @classmethod
    def read(cls, path: Path) -> Document:
        return cls(read_bytes(path), is_notebook(path))

    def with_text(self, text: str) -> bytes:
        """The bytes of this file once its code is `text`."""
        if text == self.source.text:
            return self.data
        encoding = self.source.encoding
        try:
            if self.notebook:
                return encoding.encode(self.notebook.with_code(text))
            if encoding.encode(self.source.text) == self.data:
                return encoding.encode(text)
            # Some codecs, such as cp932, have two spellings for one character: keep each line's own.
            stored = dict(zip(split_lines(self.source.text), self.data.splitlines(keepends=True), strict=False))
            return b"".join(stored.get(line) or encoding.encode(line) for line in split_lines(text))
        except UnicodeError as error:
            raise NpumigrateError(f"the new code cannot be written in its encoding: {error}") from None
