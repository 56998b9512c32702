"""A progress bar that appears only once a run has turned out to be long."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from typing import TypeVar

from npumigrate.terminal import console

Item = TypeVar("Item")

_QUIET_SECONDS = 1.0


def with_progress(items: Iterator[Item], total: int) -> Iterator[Item]:
    started = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if done < total and sys.stderr.isatty() and time.monotonic() - started > _QUIET_SECONDS:
            yield from _with_bar(items, done, total)


def _with_bar(items: Iterator[Item], done: int, total: int) -> Iterator[Item]:
    # rich is slow to import, and most runs show no bar.
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = ("Migrating", BarColumn(), MofNCompleteColumn(), "files", TimeRemainingColumn())
    with Progress(*columns, console=console(stderr=True), transient=True) as progress:
        task = progress.add_task("", total=total, completed=done)
        for item in items:
            yield item
            progress.advance(task)
