"""What a rule says about a place in a file, and how that reaches the report."""

from __future__ import annotations

import ast
from enum import Enum, auto
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from npumigrate.engine.fix import Fix

FixKind = Literal["applied", "opt-in", "manual"]


class Code(Enum):
    """Names a kind of finding that other parts of npumigrate act on, so that they need not read its message."""

    DROPS_EVALUATION_SAMPLES = auto()


class Finding(NamedTuple):
    """With a fix it is applied. Without one it is work for a person, or for the flag in `opt_in`."""

    at: ast.AST | int  # a node, or a line number
    message: str
    fix: Fix | None = None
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
