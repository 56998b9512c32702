"""`npumigrate profile EXPORT` on a terminal."""

from __future__ import annotations

import os
from decimal import Decimal

from rich.console import Console
from rich.text import Text

from npumigrate.execution.report_parts import indented
from npumigrate.profiling.advice import duration
from npumigrate.profiling.msprof.advice import advise, checks_of
from npumigrate.profiling.msprof.comparison import Comparison, TimeChange
from npumigrate.profiling.msprof.export import Export
from npumigrate.profiling.msprof.iterations import Iterations
from npumigrate.profiling.msprof.tasks import PIPES, Tally, Tasks, combined, slowest
from npumigrate.profiling.report_parts import (
    bar,
    clipped,
    heading,
    percent,
    print_advice,
    print_notes,
    print_rows,
    threshold_owner,
)
from npumigrate.terminal import console, plural, printable

_PIPE_MEANINGS = ("matrix units", "vector units", "L1 to the matrix units", "loads from memory")


def print_export(export: Export, comparison: Comparison | None, top: int) -> None:
    out, tasks = console(), export.tasks
    _print_title(out, export)
    if tasks.types:
        _print_tallies(out, "Computing, by op type", tasks.types, top)
    if tasks.ops:
        _print_slowest(out, tasks, top)
    if tasks.communication:
        _print_tallies(out, "Communication", tasks.communication, top, "magenta")
    _print_cores(out, tasks)
    if tasks.ai_cpu:
        named = {f"{kind} ({dtype})" if dtype else kind: tally for (kind, dtype), tally in tasks.ai_cpu.items()}
        _print_tallies(out, "On the AI CPU", named, top, "yellow", tasks.computing.total_us)
    if export.preprocessing:
        _print_tallies(out, "Preprocessing on the AI CPU, not in the total", export.preprocessing, top, "yellow")
    if export.iterations:
        _print_iterations(out, export.iterations)
    if comparison:
        _print_comparison(out, comparison, top)
    _print_checks(out, export)
    print_advice(out, advise(export), "Nothing is over a threshold.")
    print_notes(out, export.notes + (comparison.notes if comparison else []))


def _print_title(out: Console, export: Export) -> None:
    names = [os.path.basename(path) for paths in export.files.values() for path in paths]
    more = f" and {plural(len(names) - 2, 'more file')}" if len(names) > 2 else ""
    out.print(Text(printable(f"Read {', '.join(names[:2])}{more}"), "dim"))
    if export.has_tasks:
        tasks = export.tasks
        count = tasks.computing.count + combined(tasks.communication.values()).count
        total = Decimal(f"{tasks.total_us:.6f}")  # As a float, a sum that ends in 5 may round down.
        out.print(Text(f"{plural(count, 'task')}, {total:,.3f} us in all", "bold"))
        out.print(Text("Streams overlap, so sums of task durations are not wall time.", "dim"))


def _print_tallies(
    out: Console, title: str, tallies: dict[str, Tally], top: int, style: str = "cyan", whole: float = 0.0
) -> None:
    total = combined(tallies.values()).total_us
    heading(out, title, duration(total))
    ranked = slowest(tallies)
    if len(ranked) > top + 1:
        ranked[top:] = [(f"({len(ranked) - top} others)", combined(tally for _, tally in ranked[top:]))]
    whole = whole or total or 1
    longest = max(tally.total_us for _, tally in ranked) or 1
    full_bar = whole if whole > total else longest
    rows = (
        (
            clipped(name, out.width - 54),
            f"{tally.count:,}",
            duration(tally.total_us),
            percent(tally.total_us / whole),
            bar(out, tally.total_us / full_bar, style),
        )
        for name, tally in ranked
    )
    print_rows(out, ("type", ">tasks", ">time", ">share", ""), rows)


def _print_slowest(out: Console, tasks: Tasks, top: int) -> None:
    ranked = slowest(tasks.ops)[:top]
    longest = ranked[0][1].total_us or 1
    heading(out, "Slowest ops", "all runs of each, added up")
    rows: list[list[Text | str]] = []
    if any(tally.bound for _, tally in ranked):
        titles = ["op", ">time", "", *(f">{pipe}" for pipe in PIPES), "bound"]
        for (name, _), tally in ranked:
            time_bar = bar(out, tally.total_us / longest, width=8)
            pipes = [percent(ratio, 0) for ratio in tally.ratios]
            bound = Text(tally.bound or "-", "yellow" if tally.bound == "memory" else "")
            rows.append([clipped(name, out.width - 56), duration(tally.total_us), time_bar, *pipes, bound])
    else:
        titles = ["op", "type", ">time", ""]
        for (name, kind), tally in ranked:
            time_bar = bar(out, tally.total_us / longest, width=12)
            rows.append([clipped(name, out.width - 50), clipped(kind, 20), duration(tally.total_us), time_bar])
    print_rows(out, titles, rows)


def _print_cores(out: Console, tasks: Tasks) -> None:
    ratios = tasks.computing.ratios
    if tasks.core_us or any(ratios):
        heading(out, "AI Core", ", ".join(f"{name} {duration(time)}" for name, time in tasks.core_us.items()))
    if any(ratios):
        rows = (
            (pipe, meaning, percent(ratio), bar(out, ratio or 0))
            for pipe, meaning, ratio in zip(PIPES, _PIPE_MEANINGS, ratios, strict=True)
        )
        print_rows(out, ("pipe", "", ">busy", ""), rows)
        out.print(indented(Text("Pipes work side by side, so their shares can add up to over 100%.", "dim")))


def _print_iterations(out: Console, iterations: Iterations) -> None:
    whole = iterations.mean_us
    heading(out, "Iteration", f"{duration(whole)}, the mean of {iterations.count:,} after the first")
    parts = (
        ("gap before it", iterations.gap_us, "yellow"),
        ("forward and backward", iterations.forward_backward_us, "cyan"),
        ("update and all-reduce", iterations.refresh_us, "magenta"),
    )
    rows = (
        (name, duration(time), percent(time / whole), bar(out, time / whole, style))
        for name, time, style in parts
        if time is not None
    )
    print_rows(out, ("", ">", ">", ""), rows)


def _print_comparison(out: Console, comparison: Comparison, top: int) -> None:
    heading(out, "Against the baseline", str(comparison.baseline.path))
    rows = [_comparison_row(out, change, "bold") for change in comparison.totals]
    rows += [_comparison_row(out, change, "") for change in comparison.op_types[:top] if change.delta_us]
    print_rows(out, ("", ">baseline", ">this run", ">change", ">"), rows)


def _comparison_row(out: Console, change: TimeChange, style: str) -> list[Text | str]:
    delta = duration(change.delta_us)
    relative = f"{change.delta_us / change.baseline_us:+.1%}" if change.baseline_us else "new"
    if change.delta_us > 0:
        difference = [Text(f"+{delta}", "red"), Text(relative, "red")]
    elif change.delta_us < 0:
        difference = [Text(delta, "green"), Text(relative, "green")]
    else:
        difference = [Text(delta), Text("")]
    name = clipped(change.name, out.width - 52, style)
    return [name, duration(change.baseline_us), duration(change.current_us), *difference]


def _print_checks(out: Console, export: Export) -> None:
    checks = checks_of(export)
    if not checks:
        return
    heading(out, "Checks")
    rows = (
        (
            check.title,
            percent(check.share),
            percent(check.limit, 0),
            threshold_owner(check.source),
            Text("over", "bold yellow") if check.exceeded else Text("ok", "green"),
        )
        for check in checks
    )
    print_rows(out, ("", ">share", ">threshold", "", ""), rows)
    if not export.iterations:
        missing = 'Gaps between iterations need a step_trace table ("training_trace": "on").'
        out.print(indented(Text(missing, "dim")))
