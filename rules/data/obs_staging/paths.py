"""Writes the expression that gives a traced folder when the staging block runs."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from npumigrate.source.text import Source
from npumigrate.staging.paths.values import Mark, Option, Parts

_NAMES_A_PATH = re.compile(r"(dir|directory|path|folder|root|file|data|out|output|save|checkpoints?|logs?)$", re.I)


class PathWriter(NamedTuple):
    source: Source
    data_options: Collection[Option | None]

    def code(self, path: Parts) -> str:
        first, rest = (path[0], path[1:]) if path else ("", ())
        if first is Mark.HOME and all(isinstance(part, str) for part in rest):
            return f"os.path.expanduser({self.source.literal('~' + ''.join(map(str, rest)))})"
        at = next((at for at, part in enumerate(path) if isinstance(part, Option)), 0)
        if at and str(path[at - 1]).endswith("/"):
            return f"os.path.join({self.code(path[:at])}, {self.code(path[at:])})"
        if first is Mark.HERE:
            code = '"."' if self.source.is_notebook else "os.path.dirname(os.path.abspath(__file__))"
        elif first is Mark.HOME:
            code = 'os.path.expanduser("~")'
        else:
            code = self._option(first) if isinstance(first, Option) else self.source.literal(str(first))
        return " + ".join([code, *(self.code((part,)) for part in rest if part is not Mark.ROOT)])

    def _option(self, option: Option) -> str:
        code = self.code(option.default or (self.supplied(option) or "",))
        for name in reversed(option.names):
            if not name.startswith("-"):
                code = f"os.getenv({self.source.literal(name)}, {code})"
            elif not self.source.is_notebook:
                code = f"given.get({self.source.literal(name)}, {code})"
        code = f"os.path.expanduser({code})" if option.is_expanded else code
        return f"os.path.dirname({code})" if option.is_parent else code

    def supplied(self, option: Option) -> str | None:
        """The value for an option that has no default. A data file's name cannot be made up, nor a dataset's."""
        if not _NAMES_A_PATH.search(option.names[0]):
            return None
        if option in self.data_options:
            return None if option.is_parent else "data/"
        return "output/model" if option.is_parent else "output/"
