"""Report notebook cells that could not be read as Python.

The other cells are migrated. Cells under a magic for another language, such as `%%bash`, are not reported, and
neither is a notebook that does not use TensorFlow.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from npumigrate.frameworks.imports import uses_tensorflow
from npumigrate.frameworks.names import TENSORFLOW_PACKAGES
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.source.lexer import tokens

PHASE = Phase.SCREEN
# The import may be in the very cell that was not read.
ANY_FILE = True

_SCRIPT_MAGIC = r"\s*%%(?:writefile|file|script|python\d?)\b"
_SCRIPT = "This cell holds a separate script, which was not migrated. Save it as a file and migrate that."


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if not module.source.is_notebook:
        return
    findings = []
    # These cells have no syntax tree, so their tokens are read.
    unread_names: set[str] = set()
    for cell in module.source.cells:
        line = cell.first_line
        if cause := module.source.skipped_cells.get(line):
            unread_names |= _names_in(cell.text)
            findings.append(Finding(line, f"This cell was not migrated: {cause}. Fix it and run npumigrate again."))
        elif re.match(_SCRIPT_MAGIC, cell.text):
            names = _names_in(cell.text)
            unread_names |= names
            if any(name.endswith(("Session", "Estimator", "keras")) for name in names):
                findings.append(Finding(line, _SCRIPT))
    if uses_tensorflow(module) or unread_names & TENSORFLOW_PACKAGES:
        yield from findings


def _names_in(code: str) -> set[str]:
    return {token.text for token in tokens(code) if token.kind == "name"}
