"""Finds the rules: each module of `npumigrate.rules` whose name does not start with an underscore."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from npumigrate.engine.settings import Settings
from npumigrate.errors import NpumigrateError

if TYPE_CHECKING:
    from npumigrate.analysis.module import Module
    from npumigrate.engine.finding import Finding

_PACKAGE = "npumigrate.rules"


class Phase(IntEnum):
    """Rules see the file as the earlier phases left it."""

    SCREEN = 0  # whether the file is ours to migrate
    IMPORTS = 1  # old names become the ones that later rules know
    REPAIR = 2  # mistakes in a migration by hand
    MAIN = 3  # every session gets its config
    OPTIONS = 4  # settings go into those configs
    STAGING = 5
    CHECK = 6  # findings about the finished file


class Rule(NamedTuple):
    """See docs/adding-a-rule.md for what a rule's module defines."""

    name: str
    summary: str
    details: str
    phase: Phase
    check: Callable[[Module, Settings], Iterable[Finding]]
    validate: Callable[[Settings], Iterable[str]] | None
    example: str
    example_settings: Settings
    any_file: bool
    opens_sessions: bool


@cache
def rules() -> tuple[Rule, ...]:
    files = (file for folder in importlib.import_module(_PACKAGE).__path__ for file in os.listdir(folder))
    names = sorted(file[:-3] for file in files if file.endswith(".py") and file[0].isalpha())
    return tuple(_rule(name, importlib.import_module(f"{_PACKAGE}.{name}")) for name in names)


def _rule(name: str, module: ModuleType) -> Rule:
    summary, _, details = (module.__doc__ or "").strip().partition("\n")
    return Rule(
        name.replace("_", "-"),
        summary,
        details.strip(),
        module.PHASE,
        module.check,
        getattr(module, "validate", None),
        getattr(module, "EXAMPLE", ""),
        getattr(module, "EXAMPLE_SETTINGS", Settings()),
        getattr(module, "ANY_FILE", False),
        getattr(module, "OPENS_SESSIONS", False),
    )


def rule_named(name: str) -> Rule:
    by_name = {rule.name: rule for rule in rules()}
    if name in by_name:
        return by_name[name]
    from difflib import get_close_matches

    hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, by_name, 1))
    raise NpumigrateError(f"there is no rule {name!r}.{hint} `npumigrate rules` lists them.")
