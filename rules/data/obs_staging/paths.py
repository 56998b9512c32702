"""Writes the expression that gives a traced folder when the staging block runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from npumigrate.source.text import Source
from npumigrate.staging.paths.values import Mark, OptionText, Parts


class PathWriter(NamedTuple):
    source: Source
    supplied: Mapping[str, str]  # the values that the block gives to required options
    prefix: str  # stands before the helper's names

    def code(self, path: Parts) -> str:
        first, *rest = path or ("",)
        if first is Mark.HOME and all(isinstance(part, str) for part in rest):
            return f"os.path.expanduser({self.source.literal('~' + ''.join(map(str, rest)))})"
        at = next((at for at, part in enumerate(path) if isinstance(part, OptionText)), 0)
        if at and str(path[at - 1]).endswith("/"):
            return f"os.path.join({self.code(path[:at])}, {self.code(path[at:])})"
        if first is Mark.HERE:
            code = '"."' if self.source.is_notebook else "os.path.dirname(os.path.abspath(__file__))"
        elif first is Mark.HOME:
            code = 'os.path.expanduser("~")'
        elif isinstance(first, OptionText):
            code = self._option(first)
        else:
            code = self.source.literal(str(first))
        return " + ".join([code, *(self.code((part,)) for part in rest if part is not Mark.ROOT)])

    def _option(self, option: OptionText) -> str:
        code = self.code(option.default or (self.supplied.get(option.names[0], ""),))
        for name in reversed(option.names):
            if not name.startswith("-"):
                code = f"os.getenv({self.source.literal(name)}, {code})"
            elif not self.source.is_notebook:
                code = f"{self.prefix}option({self.source.literal(name)}, {code})"
        if option.is_expanded:
            code = f"os.path.expanduser({code})"
        if option.is_parent:
            code = f"os.path.dirname({code})"
        return code
