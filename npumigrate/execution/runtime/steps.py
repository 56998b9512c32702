"""Runs one installer process, showing its progress on stderr."""

from __future__ import annotations

import re
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from npumigrate.errors import NpumigrateError
from npumigrate.execution.processes import ProcessTree
from npumigrate.terminal import console, printable

_NETWORK_TROUBLE = re.compile(
    r"connection (broken|refused|reset|aborted|error)|error sending request|dns error|timed out"
    r"|ProxyError|NewConnectionError|HTTP error 5\d\d",
    re.IGNORECASE,
)
_CERTIFICATE_TROUBLE = re.compile(r"CERTIFICATE_VERIFY_FAILED|UnknownIssuer|invalid peer certificate")
# How much of a failed installer's output an error quotes.
_QUOTED_LINES = 8
_LINE_LENGTH = 300
_PASSWORD = re.compile(r"(?<=://)[^/@\s]+(?=@)")


class StepError(NpumigrateError):
    """An installer failed. `output` is all that it printed."""

    def __init__(self, title: str, output: str) -> None:
        self.title = title
        self.output = output
        super().__init__(f"{title} failed:\n{_last_lines(output)}")

    @property
    def network_failed(self) -> bool:
        return bool(_NETWORK_TROUBLE.search(self.output))

    @property
    def certificate_failed(self) -> bool:
        return bool(_CERTIFICATE_TROUBLE.search(self.output))

    def with_advice(self, advice: str) -> NpumigrateError:
        return NpumigrateError(f"{self}\n{textwrap.fill(advice, 79, break_on_hyphens=False)}")


def say(message: str) -> None:
    print(printable(_without_passwords(message)), file=sys.stderr, flush=True)


def run_step(title: str, command: Sequence[str | Path], environment: Mapping[str, str]) -> None:
    """Run an installer, and raise StepError if it fails. An interruption also ends the installer's children."""
    lines = []
    started = time.monotonic()
    with (
        _progress(title) as show,
        subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process,
    ):
        assert process.stdout is not None
        try:
            for line in process.stdout:
                lines.append(_without_passwords(line))
                show(printable(lines[-1].strip()))
        except BaseException:
            ProcessTree(process).kill()
            raise
    if process.returncode:
        raise StepError(title, "".join(lines) or f"exit status {process.returncode}")
    say(f"  {title}: done in {time.monotonic() - started:.0f} s")


@contextmanager
def _progress(title: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner, and yield a function that shows the installer's latest line beside it."""
    terminal = console(stderr=True)
    if not terminal.is_terminal:
        say(f"  {title} ...")
        yield lambda line: None
        return
    one_line = Column(no_wrap=True, ratio=1)
    columns = (
        SpinnerColumn("line"),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        TextColumn("{task.fields[line]}", style="dim", markup=False, table_column=one_line),
    )
    with Progress(*columns, console=terminal, transient=True, expand=True, redirect_stdout=False) as progress:
        task = progress.add_task(printable(_without_passwords(title)), line="")
        yield lambda line: progress.update(task, line=line)


def _without_passwords(text: str) -> str:
    return _PASSWORD.sub("****", text)


def _last_lines(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return "\n".join("  " + textwrap.shorten(line, _LINE_LENGTH, placeholder=" ...") for line in lines[-_QUOTED_LINES:])
