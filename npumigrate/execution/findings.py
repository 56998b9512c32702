"""What a run showed to be wrong, or worth knowing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from npumigrate.execution.records import Location

# From most to least serious. "error" and "inconclusive" decide the verdict.
Severity = Literal["error", "inconclusive", "warning", "note"]


@dataclass(frozen=True)
class RunFinding:
    rule: str
    severity: Severity
    message: str
    remedy: str = ""
    where: Location | None = None
    # The script's own output, such as the end of a traceback.
    output: str = ""


def distinct(findings: Iterable[RunFinding]) -> list[RunFinding]:
    return list(dict.fromkeys(findings))
