"""Report imported modules that open a session which is not migrated.

npumigrate reads a script's own modules, but writes only the files that you name. The finding gives the command
that migrates the others.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path

from npumigrate.engine.registry import rules
from npumigrate.engine.runner import findings_of
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.source.display import shell_word, shown

PHASE = Phase.CHECK


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    project = module.project
    for alias, imported in project.reachable(module):
        if imported.path and str(imported.path) not in project.selected:
            line = _first_unmigrated(imported, settings)
            if line:
                yield _finding(alias, imported.path, line)


def _first_unmigrated(module: Module, settings: Settings) -> int | None:
    key = (_first_unmigrated, settings)
    if key not in module.memo:
        wanted = [rule for rule in rules() if rule.opens_sessions and rule.name not in settings.ignore]
        found = [
            item for rule in wanted for item in findings_of(rule, module, settings) if not (item.advice or item.opt_in)
        ]
        module.memo[key] = min((item.line for item in found), default=None)
    line: int | None = module.memo[key]
    return line


def _finding(alias: ast.alias, path: Path, line: int) -> Finding:
    return Finding(
        alias,
        f"{shown(path)}:{line} opens a session that is not migrated. "
        f"Run: npumigrate {shell_word(shown(path))} --inplace",
    )
