"""Python 2's numbers and strings, spelled so that Python 2.7 and 3.7 read the same value."""

from __future__ import annotations

import re

_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|N\{[^}]*\}|.)", re.DOTALL)


def modern_number(literal: str) -> str:
    """`0777` becomes `0o777`, and `10L` becomes `10`."""
    digits = literal.rstrip("lL")
    return "0o" + digits[1:] if re.fullmatch(r"0+[1-7][0-7]*", digits) else digits


def modern_string(literal: str, codec: str, is_bytes: bool) -> str:
    """`is_bytes` says that a literal with no prefix was a byte string, in which `\\u` is not an escape."""
    body = literal.lstrip("uUbBrRfF")
    prefix = literal[: len(literal) - len(body)]
    kind = prefix.lower()
    if kind == "ur":
        return prefix[0] + _ESCAPE.sub(_escape_in_raw_unicode, body)
    if "b" in kind and not body.isascii():
        if "r" in kind:
            body = _ESCAPE.sub(_escaped_again, body)
        return "b" + re.sub(r"\\?[^\x00-\x7f]|\\.", lambda match: _as_bytes(match[0], codec), body, flags=re.DOTALL)
    if kind:
        return literal

    def plain(match: re.Match[str]) -> str:
        is_broken = len(match[0]) == 2
        return "\\" + match[0] if match[0][1] in "uUN" and (is_bytes or is_broken) else match[0]

    return _ESCAPE.sub(plain, body)


def _escape_in_raw_unicode(match: re.Match[str]) -> str:
    return match[0] if match[0][1] in "uU" and len(match[0]) > 2 else _escaped_again(match)


def _escaped_again(match: re.Match[str]) -> str:
    """The spelling, outside a raw string, of a backslash and what follows it inside one."""
    rest = match[0][1:]
    if rest in ("\\", "'", '"'):
        return "\\\\\\" + rest
    if rest in ("\n", "\r"):
        return "\\\\\\n\\" + rest
    return "\\\\" + rest


def _as_bytes(text: str, codec: str) -> str:
    if text.isascii():
        return text
    return "".join(f"\\x{byte:02x}" for byte in text.encode(codec, "surrogateescape"))
