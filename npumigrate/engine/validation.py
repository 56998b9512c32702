"""Refuses bad settings before any file is read."""

from __future__ import annotations

from npumigrate.engine.registry import rule_named, rules
from npumigrate.settings import Settings


def validate(settings: Settings) -> list[str]:
    """Raise `NpumigrateError` for what is illegal, and return warnings about what is doubtful."""
    for name in (*settings.select, *settings.ignore):
        rule_named(name)
    warnings: list[str] = []
    for rule in rules():
        if rule.validate:
            warnings += rule.validate(settings)
    return list(dict.fromkeys(warnings))
