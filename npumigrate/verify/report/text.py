"""The text report of `npumigrate verify`."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from npumigrate.execution.report_parts import print_finding, print_hanging, short_path
from npumigrate.terminal import console, printable
from npumigrate.verify.recording import Curve, Recording, Series
from npumigrate.verify.report.plot import plot
from npumigrate.verify.report.summary import conclusion, limits, open_checks, passed_checks, set_up
from npumigrate.verify.result import VerifyResult

_VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
# The JSON report has all of them.
_METRICS_SHOWN = 12
_LOSSES_PLOTTED = 2


def print_result(result: VerifyResult) -> None:
    out = console()
    program = result.request.program
    out.print(Text(printable(f"verify {program.module or short_path(program.script)}"), "bold"))
    for key, value in set_up(result):
        print_hanging(out, Text(f"  {key:<11}", "dim"), value)
    if result.migrated.steps:
        out.print()
        _print_table(out, _metrics_table(result))
        for loss in result.migrated.losses[:_LOSSES_PLOTTED]:
            _print_plot(out, result, loss)
    passed, not_passed = list(passed_checks(result)), list(open_checks(result))
    if passed or not_passed:
        out.print()
    for line in passed:
        print_hanging(out, Text("ok " if out.options.ascii_only else "✓ ", "green"), line)
    for line in not_passed:
        print_hanging(out, Text("!  " if out.options.ascii_only else "! ", "yellow"), line)
    for finding in result.findings:
        out.print()
        print_finding(out, finding)
    if result.migrated.steps:
        out.print()
        print_hanging(out, "", Text(" ".join(limits(result)), "dim"))
    out.print()
    print_hanging(out, Text(f"{result.verdict.upper()}  ", _VERDICT_STYLES[result.verdict]), conclusion(result))


def _print_table(out: Console, table: Table) -> None:
    for segments in out.render_lines(table, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line, soft_wrap=True)


def _metrics_table(result: VerifyResult) -> Table:
    runs = result.runs
    compared = "reference" in runs
    table = Table(box=None, pad_edge=False, header_style="bold", padding=(0, 1))
    table.add_column(f"After step {result.last_compared_step}", overflow="fold")
    for title in runs:
        table.add_column(title.capitalize() if title.isalpha() else title, justify="right", no_wrap=True)
        if compared and title != "reference":
            table.add_column("Accuracy\nloss", justify="right", no_wrap=True)
    metrics = result.metrics
    for metric in metrics[:_METRICS_SHOWN]:
        values = {"reference": metric.reference, "migrated": metric.migrated}
        cells = []
        for title in runs:
            value = values.get(title, metric.rounded)
            cells.append(_number(value, ".5g"))
            if compared and title != "reference":
                cells.append(_number(metric.accuracy_loss(value), "+.2g"))
        when = "" if metric.step == result.last_compared_step else f", step {metric.step}"
        table.add_row(Text(printable(metric.name + when)), *cells)
    if len(metrics) > _METRICS_SHOWN:
        table.add_row(f"{len(metrics) - _METRICS_SHOWN} more in --format json")
    table.add_row("mean step time", *_times(runs))
    return table


def _times(runs: dict[str, Recording]) -> Iterator[str]:
    for title, recording in runs.items():
        # Emulating fp16 takes time that says nothing about the script.
        seconds = recording.step_seconds if title in ("reference", "migrated") else None
        yield _duration(seconds)
        if "reference" in runs and title != "reference":
            yield ""


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    # From here on, three digits of milliseconds would print as 1e+03.
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.3g} ms"


def _number(value: float | None, layout: str) -> str:
    if value is None:
        return "-"
    return format(value, layout) if value else "0"


def _print_plot(out: Console, result: VerifyResult, loss: Series) -> None:
    curves: dict[str, Curve] = {}
    for title, recording in result.runs.items():
        curve = result.curves_in(recording).get(loss)
        if curve is None:
            continue
        if title == "migrated" and curve == curves.get("reference"):
            curves = {"reference = migrated": curve}
        else:
            curves[title] = curve
    if lines := plot(printable(loss.label), curves, out.width, out.options.ascii_only):
        out.print()
        out.print(Text("\n").join(lines), no_wrap=True, overflow="crop")
