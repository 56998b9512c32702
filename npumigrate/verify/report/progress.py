"""Shows on stderr how far each run of `verify` is."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from npumigrate.terminal import console
from npumigrate.verify.jobs import OnProgress


@contextlib.contextmanager
def progress(steps: int) -> Iterator[OnProgress]:
    out = console(stderr=True)
    if not out.is_terminal:

        def announce(title: str, done: int) -> None:
            if done == 0:
                out.print(f"Running: {title}")

        yield announce
        return
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), "steps", TimeElapsedColumn())
    with Progress(*columns, console=out, transient=True, refresh_per_second=5) as bars:
        tasks: dict[str, TaskID] = {}

        def update(title: str, done: int) -> None:
            if title not in tasks:
                tasks[title] = bars.add_task(title, total=steps)
            bars.update(tasks[title], completed=done)

        yield update
