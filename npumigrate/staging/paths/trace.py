"""What a walk through a program found."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from npumigrate.staging.paths.accesses import Access


@dataclass
class Trace:
    accesses: dict[Access, None] = field(default_factory=dict)  # in the order of the run
    called: set[str] = field(default_factory=set)  # library functions, by canonical name
    option_names: set[str] = field(default_factory=set)  # such as "--data_dir"
    reads_arguments: bool = False
    is_complete: bool = True
    # The entry script's top-level statement that is being walked, and the first to use files or the command line.
    statement: ast.stmt | None = None
    first_use: ast.stmt | None = None

    def note_use(self) -> None:
        self.first_use = self.first_use or self.statement

    def note_arguments(self) -> None:
        self.reads_arguments = True
        self.note_use()
