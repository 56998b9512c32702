"""What a profile says to change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from npumigrate.execution.findings import RunFinding

ThresholdSource = Literal["vendor", "npumigrate"]


@dataclass(frozen=True)
class Advice(RunFinding):
    # The limit that was passed, in words, and who set it.
    threshold: str = ""
    threshold_source: ThresholdSource | None = None


def duration(microseconds: float) -> str:
    for size, unit in ((1e6, "s"), (1e3, "ms")):
        if abs(microseconds) >= size:
            return f"{microseconds / size:,.2f} {unit}"
    return f"{microseconds:.1f} us"
