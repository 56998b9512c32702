"""Finds the rules: each module of `npumigrate.rules` whose name does not start with an underscore."""

from __future__ import annotations

import ast
import importlib
import os
import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from npumigrate.analysis.module import Module, per_module
from npumigrate.engine.settings import Settings
from npumigrate.errors import NpumigrateError

if TYPE_CHECKING:
    from npumigrate.engine.finding import Finding

_PACKAGE = "npumigrate.rules"
_WORDS = re.compile(r"\nWORDS = (\(.*\))\n")


class Phase(IntEnum):
    """Rules see the file as the earlier phases left it."""

    SCREEN = 0  # whether the file is ours to migrate
    IMPORTS = 1  # old names become the ones that later rules know
    REPAIR = 2  # mistakes in a migration by hand
    MAIN = 3  # every session gets its config
    OPTIONS = 4  # settings go into those configs
    CHECK = 5  # findings about the migrated code
    STAGING = 6  # last, so that no rule has to read its block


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
def _words_by_rule() -> dict[str, tuple[str, ...]]:
    """Read from each rule's text, since importing them all would take longer than migrating a small file."""
    found = {}
    for folder in importlib.import_module(_PACKAGE).__path__:
        for file in sorted(os.listdir(folder)):
            if file.endswith(".py") and file[0].isalpha():
                with open(os.path.join(folder, file), encoding="utf-8") as text:
                    declared = _WORDS.search(text.read())
                found[file[:-3].replace("_", "-")] = ast.literal_eval(declared[1]) if declared else ()
    return found


def rules() -> list[Rule]:
    return [_rule(name) for name in _words_by_rule()]


def rules_for(module: Module, settings: Settings) -> list[Rule]:
    """Those that could find something: a word of theirs is in the file, or in a module that it imports."""
    if settings.has_switches:
        return rules()
    woken = _woken_by_text(module) | _woken_by_imports(module.original)
    return [_rule(name) for name in _words_by_rule() if name in woken]


@per_module
def _woken_by_text(module: Module) -> frozenset[str]:
    text = module.source.text
    return frozenset(
        name for name, words in _words_by_rule().items() if not words or any(map(text.__contains__, words))
    )


@per_module
def _woken_by_imports(module: Module) -> frozenset[str]:
    return frozenset().union(*(_woken_by_text(other) for _, other in module.project.reachable(module)))


@cache
def _rule(name: str) -> Rule:
    module = importlib.import_module(f"{_PACKAGE}.{name.replace('-', '_')}")
    summary, _, details = (module.__doc__ or "").strip().partition("\n")
    return Rule(
        name,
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
    if name in _words_by_rule():
        return _rule(name)
    from difflib import get_close_matches

    hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, _words_by_rule(), 1))
    raise NpumigrateError(f"there is no rule {name!r}.{hint} `npumigrate rules` lists them.")
