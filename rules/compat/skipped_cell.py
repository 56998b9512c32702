"""Report notebook cells that could not be read as Python.

The other cells are migrated. Cells under a magic for another language, such as `%%bash`, are not reported.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.SCREEN
# The import may be in the very cell that was not read.
ANY_FILE = True


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    source = module.source
    if not source.is_notebook:
        return
    for line, cause in source.skipped_cells.items():
        yield Finding(line, f"This cell was not migrated: {cause}. Mend it and run npumigrate again.")
    for match in re.finditer(
        r"(?m)^%%(?:writefile|file|script|python\d?)\b[^\ufdd0]*?(?:Session\(|Estimator\(|keras)", source.text
    ):
        message = "This cell holds a separate script, which was not migrated. Save it as a file and migrate that."
        yield Finding(source.position(match.start())[0], message)
