"""Asks one rule about one file, and about the imported files that the run does not write."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.engine.finding import Finding, LeftOutFile
from npumigrate.engine.registry import Rule, rules
from npumigrate.engine.suppression import is_file_suppressed, is_suppressed
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.imports import uses_tensorflow
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.settings import Settings
from npumigrate.source.display import shown


def findings_of(rule: Rule, module: Module, settings: Settings) -> list[Finding]:
    """What a rule finds in a file, except what comments silence."""
    if is_file_suppressed(module, rule.name) or not (rule.any_file or uses_tensorflow(module)):
        return []
    findings = list(rule.check(module, settings)) if rule.check else []
    if rule.check_left_out:
        for file in _left_out_files(module, settings):
            findings += rule.check_left_out(file, settings)
    return [finding for finding in findings if _is_reported(rule, module, finding)]


def _is_reported(rule: Rule, module: Module, finding: Finding) -> bool:
    if rule.skips_other_devices and isinstance(finding.at, ast.AST) and is_for_another_device(module, finding.at):
        return False
    return not is_suppressed(module, rule.name, finding.at)


def _left_out_files(module: Module, settings: Settings) -> Iterator[LeftOutFile]:
    for alias, imported in module.program.imported_through:
        if imported.path and module.program.is_left_out(imported):
            yield LeftOutFile(alias, imported, shown(imported.path), _unmigrated_session(imported, settings))


@per_module
def _unmigrated_session(module: Module, settings: Settings) -> int | None:
    lines = []
    for rule in rules():
        if rule.opens_sessions and rule.name not in settings.ignore:
            findings = findings_of(rule, module, settings)
            lines += [finding.line for finding in findings if not finding.advice and not finding.opt_in]
    return min(lines, default=None)
