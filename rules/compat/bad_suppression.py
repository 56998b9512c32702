"""Report suppression comments that name no rule.

A misspelt name in `# npumigrate: ignore[...]` silences nothing.
"""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.engine.registry import rule_named
from npumigrate.engine.suppression import suppressions
from npumigrate.errors import NpumigrateError
from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.SCREEN
ANY_FILE = True
EXAMPLE = """\
steps = 100  # npumigrate: ignore[sesion]
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for comments in suppressions(module).values():
        for line, name in ((comment.line, name) for comment in comments for name in comment.rules):
            try:
                rule_named(name)
            except NpumigrateError as error:
                yield Finding(line, f"This comment has no effect: {error}", advice=True)
