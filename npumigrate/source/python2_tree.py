"""The true syntax tree of Python 2 code, from fissix's grammar, tokenizer and parser.

fissix's own tree classes and fixers are not imported: they write a cache on first use, and fail where they cannot.
"""

from __future__ import annotations

import io
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import fissix
from fissix.pgen2 import parse, pgen, token, tokenize
from fissix.pgen2.grammar import opmap

from npumigrate.source.cells import without_magics
from npumigrate.source.text import CellText, Source

# The grammar has these as keywords, and each is an ordinary name in some version of Python.
_SOMETIMES_KEYWORDS = ("print", "exec", "nonlocal")


class Unconvertible(Exception):
    """Old syntax with no safe modern form. The reason finishes the sentence "..., because"."""

    def __init__(self, offset: int, reason: str) -> None:
        super().__init__(reason)
        self.offset = offset


@dataclass(eq=False)
class Node:
    kind: str  # a rule of the grammar, such as "print_stmt", or a kind of token, such as "NAME"
    start: int
    end: int
    text: str  # empty unless it is a token
    children: list[Node]

    def walk(self) -> Iterator[Node]:
        """This node and all below it, in the order of the text."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += reversed(node.children)


def parse_python2(source: Source, keywords: Collection[int]) -> list[Node]:
    """One tree for each cell. `keywords` holds the offsets at which `print` or `exec` starts a statement."""
    return [_parse_cell(source, cell, keywords) for cell in source.cells if cell.first_line not in source.skipped_cells]


@cache
def _grammar() -> Any:
    return pgen.generate_grammar(os.path.join(os.path.dirname(fissix.__file__), "Grammar.txt"))


def _parse_cell(source: Source, cell: CellText, keywords: Collection[int]) -> Node:
    code = (cell.text + "\n").replace("\r\n", "\n").replace("\r", "\n")
    if source.is_notebook:
        code = without_magics(code)

    def offset(position: tuple[int, int]) -> int:
        line, column = position
        return source.line_start(cell.first_line + line - 1) + column

    parser = parse.Parser(_grammar(), _node)
    parser.setup()
    start = offset((1, 0))
    try:
        for kind, text, first, last, _ in tokenize.generate_tokens(io.StringIO(code).readline):
            if kind in (tokenize.COMMENT, tokenize.NL):
                continue
            start = offset(first)
            if kind == token.OP:
                kind = opmap[text]
            is_name = text in _SOMETIMES_KEYWORDS and start not in keywords
            leaf = Node(token.tok_name[kind], start, offset(last), text, [])
            parser.addtoken(kind, "name" if is_name else text, leaf)
    except (parse.ParseError, tokenize.TokenError, IndentationError):
        raise Unconvertible(start, "this line is neither Python 2.7 nor Python 3.7") from None
    root: Node = parser.rootnode
    return root


def _node(grammar: Any, raw: tuple[int, str, Node, list[Node] | None]) -> Node:
    """Called by the parser for each token, and for each rule that it has finished."""
    kind, _, leaf, children = raw
    if not children:
        return leaf
    if len(children) == 1:
        return children[0]
    return Node(grammar.number2symbol[kind], children[0].start, children[-1].end, "", children)
