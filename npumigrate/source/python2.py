"""A shadow of Python 2 or 3.6 source that `ast` can parse.

Each old token is swapped for a modern one of the same length, so a position in the shadow is a position in the
original. Only the shadow is parsed, and only the original is edited.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator

from npumigrate.source.lexer import CLOSING, OPENING, Token, logical_lines, with_depth

# An offset, and the text that is written over the characters there.
Swap = tuple[int, str]

_COMPOUND = frozenset(("if", "elif", "else", "for", "while", "try", "except", "finally", "with", "def", "class"))
_VALID_AFTER_A_NAME = frozenset(("(", ">>", "=", ".", ",", ")"))
_ESCAPE = re.compile(
    r"\\(?:(u(?![0-9a-fA-F]{4})|U(?!00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|N(?!\{))|.)",
    re.DOTALL,
)


def shadow_of_python36(text: str) -> str:
    """Hide `async` and `await` where they are ordinary names."""
    lines = list(logical_lines(text))
    has_coroutines = any(line[0].text == "async" and _text_at(line, 1) == "def" for line in lines)
    swaps = []
    for line in lines:
        for index, token in enumerate(line):
            if token.text == "async":
                is_name = not (has_coroutines and _text_at(line, index + 1) in ("def", "for", "with"))
            else:
                is_name = token.text == "await" and not has_coroutines
            if is_name:
                swaps.append((token.end - 1, "_"))
    return _swapped(text, swaps)


def shadow_of_python2(text: str) -> str:
    """Lines keep their length, except that tabs in indentation are expanded as Python 2 reads them."""
    text = shadow_of_python36(text)
    lines = list(logical_lines(text))
    shadow = _swapped(text, [swap for line in lines for swap in _line_swaps(line)])
    pieces, position = [], 0
    for line in lines:
        line_start = text.rfind("\n", 0, line[0].start) + 1
        indent = shadow[line_start : line[0].start]
        if "\t" in indent:
            before, form_feed, after = indent.rpartition("\f")
            pieces += [shadow[position:line_start], before + form_feed + after.expandtabs(8)]
            position = line[0].start
    return "".join([*pieces, shadow[position:]])


def _text_at(line: list[Token], index: int) -> str:
    """A token's text, or "" outside the line."""
    return line[index].text if 0 <= index < len(line) else ""


def _swapped(text: str, swaps: list[Swap]) -> str:
    if not swaps:
        return text
    characters = list(text)
    for start, replacement in swaps:
        characters[start : start + len(replacement)] = replacement
    return "".join(characters)


def _line_swaps(line: list[Token]) -> Iterator[Swap]:
    yield from _token_swaps(line)
    yield from _tuple_parameter_swaps(line)
    yield from _comprehension_swaps(line)
    for statement in _statements(line):
        yield from _statement_swaps(statement)


def _statements(line: list[Token]) -> Iterator[list[Token]]:
    """Split at semicolons, and at the colon of `if x: print y`."""
    statement: list[Token] = []
    lambdas = 0
    for token, depth in with_depth(line):
        if depth == 0 and token.text == "lambda":
            lambdas += 1
        elif depth == 0 and token.text == ":" and lambdas:
            lambdas -= 1
        elif depth == 0 and statement and (token.text == ";" or (token.text == ":" and statement[0].text in _COMPOUND)):
            yield statement
            statement = []
            continue
        statement.append(token)
    if statement:
        yield statement


def _statement_swaps(statement: list[Token]) -> Iterator[Swap]:
    """Handles `print x`, `exec code`, `raise Error, "text"` and `except Error, name`."""
    first = statement[0]
    commas = [token for token, depth in with_depth(statement) if depth == 0 and token.text == ","]
    takes_operands = len(statement) > 1 and statement[1].text not in _VALID_AFTER_A_NAME
    if (first.text in ("print", "exec") and takes_operands) or (first.text == "raise" and commas):
        # The statement becomes a tuple, which holds any expressions.
        yield first.end - 2, "_,"
    elif first.text == "except" and commas:
        yield commas[0].start, "|"


def _token_swaps(line: list[Token]) -> Iterator[Swap]:
    """Handles backticks, `<>`, `10L`, `0777`, `ur"..."`, and names that later became keywords."""
    after_operand = False
    for index, token in enumerate(line):
        text = token.text
        if text == "`":
            yield token.start, ")" if after_operand else "("
            continue
        if text == "<>":
            yield token.start, "!="
        elif token.kind == "number":
            if text[-1] in "lL":
                yield token.end - 1, " "
            if re.fullmatch(r"0+[1-7][0-7]*[lL]?", text):
                yield token.start, "1"
        elif token.kind == "string":
            yield token.start, _modern_string(text)
        elif text == "nonlocal" or (text in ("True", "False", "None") and _is_plain_name(line, index)):
            yield token.end - 1, "_"
        is_keyword = text in ("print", "exec") or (keyword.iskeyword(text) and text[0].islower())
        after_operand = text in CLOSING or (token.kind != "operator" and not is_keyword)


def _is_plain_name(line: list[Token], index: int) -> bool:
    """Python 2 lets True and False be assigned, defined, imported and used as attributes."""
    if index and (line[index - 1].text in (".", "def", "class", "as") or line[0].text in ("from", "import")):
        return True
    following = [token.text for token in line[index + 1 : index + 4]]
    return following[:1] == ["="] or following in ([",", "True", "="], [",", "False", "="])


def _modern_string(literal: str) -> str:
    body = literal.lstrip("uUbBrRfF")
    prefix = literal[: len(literal) - len(body)].lower()
    if "r" in prefix:
        return ("r" + body).ljust(len(literal))
    if "b" in prefix and body.isascii():
        return literal
    # Python 2 reads "C:\Users" as it stands; a slash means the same in a path.
    body = _ESCAPE.sub(lambda match: "/" + match[1] if match[1] else match[0], body)
    return prefix.replace("b", "u") + body


def _tuple_parameter_swaps(line: list[Token]) -> Iterator[Swap]:
    """`def f((a, b))` and `lambda (a, b): ...` keep the first name of the tuple."""
    nested = list(with_depth(line))
    levels: list[int] = []  # the bracket depth of each parameter list that is open
    for index, (token, depth) in enumerate(nested):
        previous = _text_at(line, index - 1)
        if token.text == "lambda":
            levels.append(depth)
        elif index == 2 and line[0].text == "def":
            levels.append(1)
        elif levels and (depth < levels[-1] or (token.text == ":" and depth == levels[-1])):
            levels.pop()
        elif levels and depth == levels[-1] and token.text == "(" and previous in ("lambda", "(", ","):
            end = next((at for at in range(index + 1, len(line)) if nested[at][1] == depth), index)
            parts = line[index : end + 1]
            kept = next((part for part in parts if part.kind == "name"), None)
            for part in parts:
                if part is not kept:
                    yield part.start, " " * len(part.text)


def _comprehension_swaps(line: list[Token]) -> Iterator[Swap]:
    """`[x for x in 1, 2]` runs over a tuple without brackets."""
    clauses = [""]  # for each open bracket: which part of a comprehension it has reached
    for index, token in enumerate(line):
        if token.text in OPENING:
            clauses.append("")
        elif token.text in CLOSING and len(clauses) > 1:
            clauses.pop()
        elif len(clauses) > 1:
            if token.text == "for" or (token.text in ("in", "if") and clauses[-1]):
                clauses[-1] = token.text
            elif token.text == "," and clauses[-1] == "in":
                is_last = _text_at(line, index + 1) in (*CLOSING, "for", "if")
                yield token.start, " " if is_last else "|"
