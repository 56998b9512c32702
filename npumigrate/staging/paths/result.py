"""What a walk through a program found."""

from __future__ import annotations

import ast
from enum import Enum

from npumigrate.staging.paths.accesses import Access


class Limit(Enum):
    """Why a part of the program was not walked. The values are written for messages."""

    STEPS = "it makes too many calls"
    DEPTH = "its calls or blocks are nested too deeply"
    VALUES = "one name can stand for too many functions or objects"


class WalkResult:
    def __init__(self) -> None:
        self.accesses: dict[Access, None] = {}  # in the order of the run
        self.called: set[str] = set()  # library functions, by canonical name
        self.option_names: set[str] = set()  # such as "--data_dir"
        self.option_attributes: dict[str, str] = {}  # where each declared option is found after parsing
        self.required_options: set[str] = set()  # declared so, or the script stops without them
        self.tested_options: set[str] = set()  # they have no default, and the script asks whether they were given
        self.computed_options: set[str] = set()  # the calls, such as "add_argument", whose option's name is not known
        self.reads_arguments = False
        self.limit: Limit | None = None  # the first that was reached
        # The entry script's top-level statement that is being walked, and the first to use files or the command line.
        self.statement: ast.stmt | None = None
        self.first_use: ast.stmt | None = None

    @property
    def is_complete(self) -> bool:
        return self.limit is None

    def note_use(self) -> None:
        self.first_use = self.first_use or self.statement

    def note_arguments(self) -> None:
        self.reads_arguments = True
        self.note_use()

    def note_limit(self, limit: Limit) -> None:
        self.limit = self.limit or limit
