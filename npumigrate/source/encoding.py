"""Which encoding a file is in, chosen so that writing the text back gives the same bytes."""

from __future__ import annotations

import codecs
import re
import tokenize
from collections.abc import Callable
from typing import NamedTuple

from npumigrate.errors import NpumigrateError

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_UTF8_COMMENT = re.compile(rb"\s*#.*coding[:=]\s*(?i:utf)")


class Encoding(NamedTuple):
    codec: str = "utf-8"
    bom: bytes = b""
    declared: bool = False

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.codec, "surrogateescape")


def decode_source(data: bytes) -> tuple[str, Encoding]:
    """Decode Python source by its BOM or coding line, else as UTF-8, else as GB18030 (which holds GBK).

    Bytes that fit none of these, such as a Latin-1 name in a comment, are written back unchanged.
    """
    for bom, codec in _BOMS:
        if data.startswith(bom):
            return _decode(data[len(bom) :], codec), Encoding(codec, bom, declared=True)
    declared = _declared_codec(data)
    for codec in filter(None, (declared, "utf-8", "gb18030")):
        try:
            return data.decode(codec), Encoding(codec, declared=codec == declared)
        except UnicodeError:
            continue
    return _decode(data, "utf-8"), Encoding()


def decode_text(data: bytes) -> str:
    """Decode a file that is only read, such as settings."""
    return decode_source(data)[0]


def encode_text(text: str) -> tuple[bytes, Callable[[bytes], str]]:
    """Bytes that `decode_source` reads as this text, whatever its coding line says, and the way back."""
    data = text.encode("utf-8", "surrogateescape")
    codec = "utf-8"
    added_bom = b""
    if text.isascii():
        codec = _declared_codec(data) or codec
    elif not data.startswith(codecs.BOM_UTF8):
        added_bom = codecs.BOM_UTF8  # a BOM counts for more than a coding line

    def decode(migrated: bytes) -> str:
        return migrated.removeprefix(added_bom).decode(codec, "surrogateescape")

    return added_bom + text.encode(codec, "surrogateescape"), decode


def _decode(data: bytes, codec: str) -> str:
    try:
        return data.decode(codec, "surrogateescape")
    except UnicodeError as error:
        raise NpumigrateError(f"starts with a {codec} byte order mark but is not {codec}: {error}") from None


def _declared_codec(data: bytes) -> str | None:
    """The codec that a coding line names, or None if there is no usable one."""
    # `tokenize` refuses lines that are not UTF-8, such as a GBK comment above the coding line.
    lines = iter(data[:2000].decode("ascii", "replace").encode().splitlines(keepends=True))
    try:
        name, lines_read = tokenize.detect_encoding(lambda: next(lines))
        # A codec that cannot read its own coding line (UTF-16, rot13) is not the file's.
        if name.encode().decode(name) != name:
            return None
    except (SyntaxError, LookupError, UnicodeError):
        return None
    # `tokenize` also answers UTF-8 for a file that declares nothing.
    if name == "utf-8" and not any(_UTF8_COMMENT.match(line) for line in lines_read):
        return None
    return codecs.lookup(name).name.removesuffix("-sig")
