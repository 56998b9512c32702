"""`npumigrate profile SCRIPT` on a terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from npumigrate.execution.events import STEP, Record
from npumigrate.execution.records import Location
from npumigrate.execution.report_parts import indented, place
from npumigrate.profiling.advice import duration
from npumigrate.profiling.host.advice import advise
from npumigrate.profiling.host.figures import HostProfile, LineCost
from npumigrate.profiling.host.script import ScriptProfile
from npumigrate.profiling.host.sources import source_line
from npumigrate.profiling.report_parts import bar, clipped, heading, percent, print_advice, print_notes, print_rows
from npumigrate.terminal import console, plural, printable

_LEAST_SHARE = 0.005
# Sampling cannot tell less than this from nothing.
_LEAST_SECONDS = 0.0002
_PARTS = (
    ("training", "TensorFlow: training", "cyan"),
    ("other", "TensorFlow: other model runs", "cyan"),
    ("preparation", "TensorFlow: preparing data", "yellow"),
    ("host", "Host: Python", "yellow"),
)


@contextmanager
def step_progress(steps: int) -> Iterator[Callable[[Record], None]]:
    out = console(stderr=True)
    columns = (TextColumn("Training"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=out, transient=True, disable=not out.is_terminal) as progress:
        task = progress.add_task("", total=steps)

        def on_record(record: Record) -> None:
            if STEP.matches(record):
                progress.advance(task)

        yield on_record


def print_script(result: ScriptProfile, top: int) -> None:
    out, profile = console(), result.profile
    _print_split(out, profile)
    whole = profile.mean("seconds")
    _print_lines(out, "Your costliest lines between steps", profile.lines(), whole, top)
    _print_lines(out, "Your lines on other threads", profile.lines(background=True), whole, top)
    _print_functions(out, profile, top)
    print_advice(out, advise(profile), "Nothing on the host stands out.")
    print_notes(out, [*result.notes, "These times are this machine's CPU's. Nothing ran on an NPU."])


def _time(seconds: float) -> str:
    return duration(seconds * 1e6)


def _print_split(out: Console, profile: HostProfile) -> None:
    whole = profile.mean("seconds")
    measured = f"the mean of {plural(len(profile.steps), 'step')}, after {len(profile.warmup)} to warm up"
    heading(out, f"A step takes {_time(whole)}", measured)
    rows = []
    for part, title, style in _PARTS:
        if seconds := profile.mean(part):
            rows.append((title, _time(seconds), percent(seconds / whole), bar(out, seconds / whole, style)))
    print_rows(out, ("", ">", ">", ""), rows)
    out.print()
    if rate := profile.samples_per_second:
        out.print(indented(Text(f"{rate:,.1f} samples a second, in batches of {profile.batch_size:,}.")))
    making = profile.input_seconds
    if making > whole * _LEAST_SHARE:
        share = percent(making / whole)
        out.print(indented(Text(f"Meanwhile, Python makes the input in the background: {_time(making)} ({share}).")))
    gain = Text.assemble("An infinitely fast device would make it ", (_speedup(profile.max_speedup), "bold"))
    if profile.mean("preparation") > whole * _LEAST_SHARE:
        gain.append(f". If it prepared the data too: {_speedup(whole / max(profile.mean('host'), making))}")
    out.print(indented(gain.append(".")))


def _speedup(factor: float) -> str:
    return f"at most {factor:.3g}x as fast" if factor < 100 else "over 100x as fast before the host limits it"


def _print_lines(out: Console, title: str, lines: list[LineCost], whole: float, top: int) -> None:
    least = max(whole * _LEAST_SHARE, _LEAST_SECONDS)
    entries = [(margin, where, seconds) for margin, where, seconds in _under_statements(lines, top) if seconds > least]
    if not entries:
        return
    heading(out, title, "for each step")
    places = [Text(margin) + clipped(place(where), out.width // 3, "cyan") for margin, where, _ in entries]
    room = max(10, out.width - 24 - max(name.cell_len for name in places))
    rows = []
    for (margin, where, seconds), name in zip(entries, places, strict=True):
        code = Text(margin + printable(source_line(where)).replace("\t", " "), "" if margin else "bold")
        if code.cell_len > room:
            code.truncate(room - 3)
            code.append("...")
        rows.append((_time(seconds), percent(seconds / whole), name, code))
    print_rows(out, (">", ">", "", ""), rows)


def _under_statements(lines: list[LineCost], top: int) -> Iterator[tuple[str, Location, float]]:
    """Each statement of the loop with all its time, and below it the lines that it leads to."""
    totals: dict[Location, float] = defaultdict(float)
    for line in lines:
        totals[line.statement] += line.seconds
    for statement in sorted({line.statement for line in lines[:top]}, key=lambda where: -totals[where]):
        yield "", statement, totals[statement]
        for line in lines[:top]:
            if line.statement == statement and line.where != statement:
                yield "  ", line.where, line.seconds


def _print_functions(out: Console, profile: HostProfile, top: int) -> None:
    least = profile.mean("seconds") * _LEAST_SHARE
    rows = [
        (
            _time(function.seconds),
            f"{function.calls:,.1f}",
            clipped(place(function.where), out.width // 3, "cyan"),
            clipped(function.name, out.width // 3),
        )
        for function in profile.functions[:top]
        if function.seconds > least
    ]
    if rows:
        heading(out, "Your costliest functions", "by cProfile, which slows Python code")
        print_rows(out, (">a step", ">calls", "", ""), rows)
