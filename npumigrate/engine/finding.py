"""What a rule says about a place in a file, and how that reaches the report."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple

from npumigrate.engine.fix import Fix
from npumigrate.semantics.module import Module

FixKind = Literal["applied", "opt-in", "manual"]


class Code(Enum):
    """Names a kind of finding that other parts of npumigrate act on, so that they need not read its message."""

    DROPS_EVALUATION_SAMPLES = auto()
    OTHER_FILES_LEFT_OUT = auto()
    PYTHON2_DIVISION = auto()


class Obstacle(Exception):
    """Why a joint fix cannot be made: one sentence, with no full stop. `module` is set if `at` is in another file."""

    def __init__(self, at: ast.AST, reason: str, module: Module | None = None) -> None:
        super().__init__(reason)
        self.at = at
        self.module = module


class JointFix(NamedTuple):
    """A fix that is made in all the files of a group, or in none. The rule returns one for each of those files."""

    files: Sequence[Module]
    fix_for: Callable[[Module], Fix]  # raises `Obstacle`
    place_in: Callable[[Module], ast.AST]  # where to point at a file that stands in the way as a whole
    remedy: str  # what the user can do about an obstacle


class Finding(NamedTuple):
    """With a fix it is applied. Without one it is work for a person, or for the flag in `opt_in`."""

    at: ast.AST | int  # a node, or a line number
    message: str
    fix: Fix | JointFix | None = None
    opt_in: str | None = None
    # The script can train on an NPU with this left as it is.
    advice: bool = False
    # The fix makes a choice that the diff does not explain, so the text report prints the message.
    shown: bool = False
    # No later phase looks at this file.
    leave_file: bool = False
    code: Code | None = None

    @property
    def line(self) -> int:
        return self.at if isinstance(self.at, int) else getattr(self.at, "lineno", 1)


class LeftOutFile(NamedTuple):
    """A file that the migrated one imports, directly or not, and that this run does not write."""

    alias: ast.alias  # the import in the migrated file that leads to it
    module: Module
    name: str  # its path, as messages show it
    # The first line that opens a session without an NPU config.
    unmigrated_session: int | None


class Note(NamedTuple):
    """A finding as it is reported. Positions count from 1, in the file as it was; in a notebook, within `cell`."""

    rule: str
    line: int
    column: int
    message: str
    fix: FixKind
    blocking: bool = False
    cell: int | None = None
    # Where that line is once the file is migrated.
    migrated_line: int = 0
    # The flag that applies an opt-in fix.
    flag: str | None = None
    shown: bool = False
    code: Code | None = None
