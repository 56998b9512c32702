"""Small replacements of text that turn Python 2 syntax into syntax that Python 2.7 and 3.7 both accept."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from npumigrate.errors import NpumigrateError
from npumigrate.source.parsing import Dialect
from npumigrate.source.python2_literals import modern_number, modern_string
from npumigrate.source.python2_tree import Node, Unconvertible, parse_python2
from npumigrate.source.text import Source

# After such a string, a print statement writes no space.
_ENDS_A_LINE = re.compile(r"""[uUbB]?['"].*(?<!\\)\\[nrt]['"]+""", re.DOTALL)


class Replacement(NamedTuple):
    start: int
    end: int
    text: str


class Conversion:
    """The replacements for one file, in `replacements`. Raises `Unconvertible` unless they convert all of it.

    `keywords` holds the offsets of the print and exec statements. `free_name` returns a name that the file does not
    use, `renamed` has new names for old ones, and `has_byte_strings` says that plain literals were byte strings.
    """

    def __init__(
        self,
        source: Source,
        keywords: Collection[int],
        free_name: Callable[[str], str],
        renamed: dict[str, str],
        has_byte_strings: bool,
    ) -> None:
        self._source = source
        self._keywords = keywords
        self._free_name = free_name
        self._renamed = renamed
        self._has_byte_strings = has_byte_strings
        self._expands_tabs = False
        # Each has a rank, which orders insertions at one offset: inner brackets close first, and outer ones open first.
        self._ranked: list[tuple[Replacement, int]] = []
        self.needs_six = False
        for tree in parse_python2(source, keywords):
            self._convert(tree)
        self._ranked.sort(key=lambda item: (item[0].start, item[0].end, item[1]))
        self.replacements = [replacement for replacement, _ in self._ranked]
        self._check_result()

    def _convert(self, tree: Node) -> None:
        self._indentation(tree)
        handlers = {
            "NAME": self._name,
            "NUMBER": self._number,
            "STRING": self._string,
            "NOTEQUAL": self._not_equal,
            "atom": self._backticks,
            "print_stmt": self._print,
            "exec_stmt": self._exec,
            "raise_stmt": self._raise,
            "try_stmt": self._except_clauses,
            "funcdef": self._function,
            "lambdef": self._lambda,
            "old_lambdef": self._lambda,
            "testlist_safe": self._bare_tuple,
        }
        self._bare_prints(tree)
        for node in tree.walk():
            if node.kind in handlers:
                handlers[node.kind](node)

    def _check_result(self) -> None:
        pieces, position = [], 0
        for start, end, text in self.replacements:
            if start < position:
                raise Unconvertible(start, "two old forms overlap here")
            pieces += [self._source.text[position:start], text]
            position = end
        try:
            result = self._source.with_text("".join([*pieces, self._source.text[position:]]))
        except NpumigrateError:
            raise Unconvertible(0, "the converted code would not parse") from None
        if result.dialect is not Dialect.CURRENT or len(result.skipped_cells) > len(self._source.skipped_cells):
            raise Unconvertible(self._source.line_start(result.first_old_line), "this line has no modern form")

    # Edits

    def _replace(self, start: int, end: int, text: str) -> None:
        if self._source.text[start:end] != text:
            self._ranked.append((Replacement(start, end, text), len(self._ranked)))

    def _close(self, node: Node, text: str) -> None:
        self._ranked.append((Replacement(node.end, node.end, text), -len(self._ranked) - 1))

    def _join(self, left: Node, right: Node, text: str) -> None:
        """Replace all that is between two nodes, but keep a line break."""
        between = self._source.text[left.end : right.start]
        _, backslash, rest = between.partition("\\")
        self._replace(left.end, right.start, text.rstrip() + backslash + rest.replace(",", "") if backslash else text)

    def _code(self, node: Node) -> str:
        return self._source.text[node.start : node.end]

    def _insert_first(self, suite: Node, statement: str) -> None:
        """Add a statement at the start of a block, below its docstring."""
        if suite.kind != "suite":
            self._replace(suite.start, suite.start, f"{statement}; ")
            return
        first = suite.children[2]
        indent = self._source.indent(self._source.position(first.start)[0])
        line = self._source.newline(first.start) + (indent.expandtabs(8) if self._expands_tabs else indent)
        if first.kind == "simple_stmt" and len(first.children) == 2 and first.children[0].kind == "STRING":
            end_of_line = first.children[1].start
            self._replace(end_of_line, end_of_line, line + statement)
        else:
            self._replace(first.start, first.start, statement + line)

    # Tokens

    def _indentation(self, tree: Node) -> None:
        """Expand tabs as Python 2 reads them, if Python 3 refuses the mixture."""
        lines = [self._source.position(leaf.start)[0] for leaf in _first_tokens(tree)]
        indents = [self._source.indent(line) for line in lines]
        self._expands_tabs = not _is_consistent(indents)
        if self._expands_tabs:
            for leaf, indent in zip(_first_tokens(tree), indents, strict=True):
                if self._source.text.endswith(indent, 0, leaf.start):
                    self._replace(leaf.start - len(indent), leaf.start, indent.expandtabs(8))

    def _name(self, node: Node) -> None:
        if node.text in self._renamed:
            self._replace(node.start, node.end, self._renamed[node.text])

    def _number(self, node: Node) -> None:
        number = modern_number(node.text)
        if number != node.text:
            touches_a_word = self._source.text[node.end : node.end + 1].isalpha()
            self._replace(node.start, node.end, f"{number} " if touches_a_word else number)

    def _string(self, node: Node) -> None:
        literal = modern_string(self._code(node), self._source.encoding.codec, self._has_byte_strings)
        self._replace(node.start, node.end, literal)

    def _not_equal(self, node: Node) -> None:
        self._replace(node.start, node.end, "!=")

    # Expressions

    def _backticks(self, node: Node) -> None:
        opening, inner, closing = node.children[0], node.children[1], node.children[-1]
        if opening.text != "`":
            return
        follows_a_word = self._source.text[node.start - 1 : node.start].isalpha()
        call = " repr(" if follows_a_word else "repr("
        is_tuple = inner.kind == "testlist1"
        self._replace(opening.start, opening.end, f"{call}(" if is_tuple else call)
        self._replace(closing.start, closing.end, "))" if is_tuple else ")")

    def _bare_tuple(self, node: Node) -> None:
        """`[x for x in 1, 2]`"""
        self._replace(node.start, node.start, "(")
        self._close(node, ")")

    # Statements

    def _bare_prints(self, tree: Node) -> None:
        for node in tree.walk():
            if node.kind == "simple_stmt":
                for child in node.children:
                    if child.text == "print" and child.start in self._keywords:
                        self._close(child, "()")

    def _print(self, node: Node) -> None:
        keyword, *parts = node.children
        options = []
        file = None
        if parts[0].text == ">>":
            file, parts = parts[1], parts[3:]
        if parts and parts[-1].text == ",":
            options.append('end=""' if _ends_a_line(parts[-2]) else 'end=" "')
            parts = parts[:-1]
        if not parts and file:
            self._join(keyword, file, "(file=")
            self._close(file, ")")
            return
        if file:
            options.append(f"file={self._code(file)}")
            self._replace(keyword.end, parts[0].start, "(")
        else:
            self._join(keyword, parts[0], "(")
        ending = "".join(f", {option}" for option in options) + ")"
        if parts[-1].end == node.end:
            self._close(node, ending)
        else:
            self._replace(parts[-1].end, node.end, ending)

    def _exec(self, node: Node) -> None:
        keyword, code, *rest = node.children
        self._join(keyword, code, "(")
        if rest:
            self._join(code, rest[1], ", ")
        self._close(node, ")")

    def _raise(self, node: Node) -> None:
        if len(node.children) < 4 or node.children[2].text != ",":
            return
        keyword, kind, _, value, *traceback = node.children
        if kind.kind not in ("NAME", "power"):
            raise Unconvertible(node.start, "what this line raises is not a plain class")
        if traceback:
            self.needs_six = True
            self._replace(keyword.start, keyword.end, "six.reraise")
            self._join(keyword, kind, "(")
            self._close(node, ")")
            # A name or a call is taken to be the exception itself, as in the result of sys.exc_info().
            if value.kind not in ("NAME", "power") or _starts_with_string(value):
                self._replace(value.start, value.start, self._code(kind) + ("" if _in_brackets(value) else "("))
                self._close(value, "" if _in_brackets(value) else ")")
        elif value.text == "None":
            self._replace(kind.end, value.end, "")
        elif _in_brackets(value):
            self._join(kind, value, "")
        else:
            self._join(kind, value, "(")
            self._close(node, ")")

    def _except_clauses(self, node: Node) -> None:
        for index, clause in enumerate(node.children):
            if clause.kind != "except_clause" or len(clause.children) != 4:
                continue
            _, kind, separator, target = clause.children
            if separator.text == ",":
                before = "" if kind.end < separator.start else " "
                after = "" if separator.end < target.start else " "
                self._replace(separator.start, separator.end, f"{before}as{after}")
            if target.kind != "NAME":
                name = self._free_name("error")
                self._replace(target.start, target.end, name)
                value = f"{name}.args" if target.kind == "atom" else name
                self._insert_first(node.children[index + 2], f"{self._code(target)} = {value}")

    # Tuple parameters

    def _function(self, node: Node) -> None:
        parameters = node.children[2].children[1]
        for pattern in _patterns(parameters):
            if name := self._name_parameter(pattern):
                self._insert_first(node.children[-1], f"{_spelled(pattern)} = {name}")

    def _lambda(self, node: Node) -> None:
        body = node.children[-1]
        for pattern in _patterns(node.children[1]):
            if name := self._name_parameter(pattern):
                items = dict(_items(pattern, name))
                if any(bound.text in items for bound in _bound_inside(body)):
                    raise Unconvertible(node.start, "this lambda binds a name of its tuple parameter again")
                for variable in _variables(body):
                    if variable.text in items:
                        self._replace(variable.start, variable.end, items[variable.text])

    def _name_parameter(self, pattern: Node) -> str | None:
        """Give a parameter in brackets a name. Returns it, unless the brackets held only a name."""
        names = [leaf.text for leaf in pattern.walk() if leaf.kind == "NAME"]
        is_tuple = any(leaf.text == "," for leaf in pattern.walk())
        name = self._free_name("_".join(names).strip("_") or "items") if is_tuple else names[0]
        follows_a_word = self._source.text[pattern.start - 1].isalpha()
        self._replace(pattern.start, pattern.end, f" {name}" if follows_a_word else name)
        return name if is_tuple else None


def _first_tokens(tree: Node) -> Iterator[Node]:
    """The first token of each logical line."""
    is_first = True
    for node in tree.walk():
        if node.kind == "NEWLINE":
            is_first = True
        elif is_first and not node.children and node.kind not in ("INDENT", "DEDENT", "ENDMARKER"):
            is_first = False
            yield node


def _is_consistent(indents: list[str]) -> bool:
    """Python 3's test: the blocks must be the same whether a tab is one column wide or eight."""
    levels = [(0, 0)]
    for indent in indents:
        wide, narrow = len(indent.expandtabs(8)), len(indent)
        while wide < levels[-1][0]:
            levels.pop()
        if wide > levels[-1][0] and narrow > levels[-1][1]:
            levels.append((wide, narrow))
        elif (wide, narrow) != levels[-1]:
            return False
    return True


def _ends_a_line(item: Node) -> bool:
    is_formatted = item.kind == "term" and item.children[1].text == "%"
    literal = item.children[0] if is_formatted else item
    return _ENDS_A_LINE.fullmatch(literal.text) is not None


def _starts_with_string(node: Node) -> bool:
    return bool(node.children) and node.children[0].kind == "STRING"


def _in_brackets(node: Node) -> bool:
    return node.kind == "atom" and node.children[0].text == "("


def _patterns(parameters: Node) -> list[Node]:
    """The parameters that are written in brackets."""
    listed = parameters.children if parameters.kind in ("typedargslist", "varargslist") else [parameters]
    return [parameter for parameter in listed if parameter.kind in ("tfpdef", "vfpdef")]


def _spelled(pattern: Node) -> str:
    """A pattern on one line."""
    return "".join(", " if leaf.text == "," else leaf.text for leaf in pattern.walk())


def _items(pattern: Node, whole: str) -> Iterator[tuple[str, str]]:
    """Each name of a pattern with its value: `(a, (b, c))` gives `whole[0]`, `whole[1][0]` and `whole[1][1]`."""
    if pattern.kind == "NAME":
        yield pattern.text, whole
    elif pattern.kind == "vfpdef":
        yield from _items(pattern.children[1], whole)
    else:
        for index, item in enumerate(pattern.children[::2]):
            yield from _items(item, f"{whole}[{index}]")


def _bound_inside(expression: Node) -> Iterator[Node]:
    """The tokens of the parameter lists and loop targets in an expression."""
    for node in expression.walk():
        if node.kind in ("lambdef", "old_lambdef", "comp_for"):
            yield from node.children[1].walk()


def _variables(expression: Node) -> Iterator[Node]:
    """The names in an expression, except attributes and the keywords of arguments."""
    others = set()
    for node in expression.walk():
        if node.kind == "trailer" and node.children[0].text == ".":
            others.add(node.children[1])
        elif node.kind == "argument" and node.children[1].text == "=":
            others.add(node.children[0])
        elif node.kind == "NAME" and node not in others:
            yield node
