"""Finds the rules: each file or folder in a family of `npumigrate.rules`, unless its name starts with `_`."""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from npumigrate.engine.finding import Finding, LeftOutFile
from npumigrate.errors import NpumigrateError
from npumigrate.semantics.module import Module
from npumigrate.settings import Settings

_PACKAGE = "npumigrate.rules"
_SNIPPETS = "snippets"


class Phase(IntEnum):
    """Rules see the file as the earlier phases left it."""

    SCREEN = 0  # decide whether the file is one to migrate
    CONVERT = 1  # replace a whole library, such as Horovod
    NORMALISE = 2  # turn old or wrong spellings into the ones that later rules know
    REPAIR = 3  # correct mistakes in a migration by hand
    MAIN = 4  # give every session its config, and make the edits that depend on no other
    FOLLOW_UP = 5  # make the edits that need those configs to be there
    CHECK = 6  # report on the migrated code
    STAGING = 7  # add the OBS block last, so that no other rule has to read it


class Rule(NamedTuple):
    """See docs/adding-a-rule.md for what a rule's module defines."""

    name: str
    family: str  # the name of its folder, such as "sessions"
    summary: str
    details: str
    phase: Phase
    check: Callable[[Module, Settings], Iterable[Finding]] | None
    check_syntax: Callable[[Module, Settings], Iterable[Finding]] | None
    check_left_out: Callable[[LeftOutFile, Settings], Iterable[Finding]] | None
    validate: Callable[[Settings], Iterable[str]] | None
    example: str
    example_settings: Settings
    any_file: bool
    opens_sessions: bool
    skips_other_devices: bool


@cache
def _module_names() -> dict[str, str]:
    """The module of each rule, by the rule's name, in alphabetical order."""
    found = {}
    for root in importlib.import_module(_PACKAGE).__path__:
        for family in _public_modules(root):
            if family != _SNIPPETS:
                for name in _public_modules(os.path.join(root, family)):
                    found[name] = f"{_PACKAGE}.{family}.{name}"
    return {name.replace("_", "-"): found[name] for name in sorted(found)}


def _public_modules(folder: str) -> list[str]:
    return [module.name for module in pkgutil.iter_modules([folder]) if not module.name.startswith("_")]


def rules() -> list[Rule]:
    return [_rule(name) for name in _module_names()]


@cache
def rules_in(phase: Phase) -> list[Rule]:
    found = [rule for rule in rules() if rule.phase is phase]
    if phase is Phase.SCREEN:
        # Old syntax is converted first, so that the same rule's `check` and all others see a true tree.
        found += [rule._replace(check=rule.check_syntax) for rule in rules() if rule.check_syntax]
    return found


@cache
def _rule(name: str) -> Rule:
    module = importlib.import_module(_module_names()[name])
    summary, _, details = (module.__doc__ or "").strip().partition("\n")
    return Rule(
        name=name,
        family=_module_names()[name].split(".")[-2],
        summary=summary,
        details=details.strip(),
        phase=module.PHASE,
        check=getattr(module, "check", None),
        check_syntax=getattr(module, "check_syntax", None),
        check_left_out=getattr(module, "check_left_out", None),
        validate=getattr(module, "validate", None),
        example=getattr(module, "EXAMPLE", ""),
        example_settings=getattr(module, "EXAMPLE_SETTINGS", Settings()),
        any_file=getattr(module, "ANY_FILE", False),
        opens_sessions=getattr(module, "OPENS_SESSIONS", False),
        skips_other_devices=getattr(module, "SKIPS_OTHER_DEVICES", False),
    )


def rule_named(name: str) -> Rule:
    if name in _module_names():
        return _rule(name)
    from difflib import get_close_matches  # only a misspelt name needs it

    hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, _module_names(), 1))
    raise NpumigrateError(f"there is no rule {name!r}.{hint} `npumigrate rules` lists them.")
