"""The text report of `npumigrate verify`."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from npumigrate.execution.report_parts import print_finding, print_hanging, short_path
from npumigrate.terminal import console, printable
from npumigrate.verify.report.plot import Curve, plot
from npumigrate.verify.report.summary import checks_that_held, conclusion, limits, set_up
from npumigrate.verify.result import Result
from npumigrate.verify.trace import Series, Trace

_VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_MOST_METRICS, _MOST_PLOTS = 12, 2


def print_result(result: Result) -> None:
    out = console()
    program = result.request.program
    out.print(Text(printable(f"verify {program.module or short_path(program.script)}"), "bold"))
    for key, value in set_up(result):
        print_hanging(out, Text(f"  {key:<11}", "dim"), value)
    if result.migrated.steps:
        out.print()
        _print_table(out, _metrics_table(result))
        for loss in result.migrated.losses[:_MOST_PLOTS]:
            _print_plot(out, result, loss)
    for index, line in enumerate(checks_that_held(result)):
        if not index:
            out.print()
        print_hanging(out, Text("ok " if out.options.ascii_only else "✓ ", "green"), line)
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


def _metrics_table(result: Result) -> Table:
    runs = result.runs
    compared = "reference" in runs
    table = Table(box=None, pad_edge=False, header_style="bold", padding=(0, 1))
    table.add_column(f"After step {result.last_compared_step}", overflow="fold")
    for title in runs:
        table.add_column(title.capitalize() if title.isalpha() else title, justify="right", no_wrap=True)
        if compared and title != "reference":
            table.add_column("Accuracy\nloss", justify="right", no_wrap=True)
    for metric in result.metrics[:_MOST_METRICS]:
        values = {"reference": metric.reference, "migrated": metric.migrated}
        cells = []
        for title in runs:
            value = values.get(title, metric.rounded)
            cells.append(_number(value, ".5g"))
            if compared and title != "reference":
                cells.append(_number(metric.loss_of(value), "+.2g"))
        when = "" if metric.step == result.last_compared_step else f", step {metric.step}"
        table.add_row(Text(printable(metric.name + when)), *cells)
    table.add_row("mean step time", *_times(runs))
    return table


def _times(runs: dict[str, Trace]) -> Iterator[str]:
    for title, trace in runs.items():
        # Emulating fp16 takes time that says nothing about the script.
        seconds = trace.step_seconds if title in ("reference", "migrated") else None
        yield "-" if seconds is None else f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"
        if "reference" in runs and title != "reference":
            yield ""


def _number(value: float | None, layout: str) -> str:
    return "-" if value is None else format(value, layout) if value else "0"


def _print_plot(out: Console, result: Result, loss: Series) -> None:
    curves: dict[str, Curve] = {}
    for title, trace in result.runs.items():
        series = result.counterpart(loss, trace)
        if series and title == "migrated" and series.curve == curves.get("reference"):
            curves = {"reference = migrated": series.curve}
        elif series:
            curves[title] = series.curve
    if lines := plot(printable(loss.label), curves, out.width, out.options.ascii_only):
        out.print()
        out.print(Text("\n").join(lines), no_wrap=True, overflow="crop")
