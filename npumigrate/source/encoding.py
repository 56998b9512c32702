"""Which encoding a file is in, chosen so that writing the text back gives the same bytes."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass

from npumigrate.errors import NpumigrateError

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_CODING_LINE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    bom: bytes = b""
    declared: bool = False

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.codec, "surrogateescape")


def decode_source(data: bytes) -> tuple[str, Encoding]:
    """Decode Python source by its BOM or coding line, else as UTF-8, else as GB18030 (which holds GBK).

    Bytes that fit none of these, such as a Latin-1 name in a comment, are carried through untouched.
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
    added = b"" if text.startswith("\ufeff") or text.isascii() else codecs.BOM_UTF8
    codec = "utf-8" if added or not text.isascii() else decode_source(text.encode())[1].codec
    return added + text.encode(codec, "surrogateescape"), lambda data: data[len(added) :].decode(
        codec, "surrogateescape"
    )


def _decode(data: bytes, codec: str) -> str:
    try:
        return data.decode(codec, "surrogateescape")
    except UnicodeError as error:
        raise NpumigrateError(f"starts with a {codec} byte order mark but is not {codec}: {error}") from None


def _declared_codec(data: bytes) -> str | None:
    match = _CODING_LINE.match(data[:2000])
    if not match:
        return None
    name = match.group(1).decode()
    try:
        # A codec that cannot read its own coding line (UTF-16, rot13) is not the file's.
        readable = match.group(1).decode(name) == name
    except (LookupError, UnicodeError):
        return None
    return codecs.lookup(name).name.removesuffix("-sig") if readable else None
