"""Report suppression comments that name no rule.

A misspelt name in `# npumigrate: ignore[...]` silences nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from npumigrate.errors import NpumigrateError
from npumigrate.rule_api import Finding, Module, Phase, Settings, rule_named, suppressions

PHASE = Phase.SCREEN
ANY_FILE = True
EXAMPLE = """\
steps = 100  # npumigrate: ignore[sesion]
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for comment in chain.from_iterable(suppressions(module).values()):
        for name in comment.rules:
            try:
                rule_named(name)
            except NpumigrateError as error:
                yield Finding(comment.line, f"This comment has no effect: {error}", advice=True)
