"""The report of `npumigrate export`, for a terminal and as JSON."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from npumigrate.execution.events import Located
from npumigrate.execution.records import Location, location
from npumigrate.execution.report_parts import indented, place, print_finding, print_hanging
from npumigrate.export.atc import UNKNOWN_CHIP
from npumigrate.export.exporting import Export, NotExported
from npumigrate.export.records import Output, Tensor
from npumigrate.terminal import console, plural, printable


def print_export(export: Export) -> None:
    out, model = console(), export.model
    _heading(out, f"{model['kind']} model, {plural(model['weights'], 'weight')} from {export.request.checkpoint.path}")
    rows = [("input", *_cells(one)) for one in model["inputs"]] + [("output", *_cells(one)) for one in model["outputs"]]
    rows += [("fixed", _name(one), f"= {one['value']}", place(location(one))) for one in model["switches"]]
    _print_table(out, (), rows)
    if model["dropouts"]:
        out.print(indented(Text(f"{plural(model['dropouts'], 'dropout')} removed")))
    _print_check(out, export)
    if export.size is None:
        _print_findings(out, export)
        out.print(Text(printable(f"\nFAIL: {export.request.target} was not written."), "bold red"))
        out.print(
            "The usual cause is a variable that each run of the model changes, which a frozen graph cannot do. "
            "Export from a script that builds the model for inference, or name an earlier tensor with --outputs."
        )
        return
    _heading(out, "What fp16 inference would lose")
    titles = ("output", "largest\ndifference", "top-1\nagreement", "accuracy\nin fp32", "accuracy\nin fp16")
    _print_table(out, titles, map(_fp16_cells, model["outputs"]))
    print_hanging(out, "  ", Text("An estimate on this CPU, from the same batches. Nothing ran on an NPU.", "dim"))
    _print_findings(out, export)
    out.print()
    out.print(Text(printable(f"Wrote {export.request.target} ({export.size:,} bytes)."), "bold green"), soft_wrap=True)
    out.print("To convert it, run this where CANN is installed. We have not run atc.")
    out.print("  " + printable(shlex.join(export.atc)), soft_wrap=True)
    if not export.request.soc:
        out.print(f"{UNKNOWN_CHIP} (--soc) is Ascend plus the name in `npu-smi info`, such as Ascend310P3.")


def _print_findings(out: Console, export: Export) -> None:
    for finding in export.findings:
        out.print()
        print_finding(out, finding)


def _print_check(out: Console, export: Export) -> None:
    model = export.model
    batches = f"{model['batches']:,} batch" + ("" if model["batches"] == 1 else "es")
    _heading(out, f"Check on {batches} that the script fed, {plural(model['samples'], 'sample')}")
    for output in model["outputs"]:
        difference = output["difference"]
        size = "other shapes, or NaN" if difference is None else f"largest difference {difference:.3g}"
        verdict = ("gives what the checkpoint gives", "green") if output["agrees"] else ("differs", "bold red")
        print_hanging(out, "  ", Text.assemble(printable(output["name"]), " ", verdict, f" ({size})"))


def print_candidates(failure: NotExported) -> None:
    out = console(stderr=True)
    _heading(out, "Tensors to choose from")
    _print_table(out, (), map(_cells, failure.candidates))
    out.print()


def _heading(out: Console, title: str) -> None:
    out.print()
    out.print(Text(printable(title), "bold"), soft_wrap=True)


def _print_table(out: Console, titles: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    cells = [list(map(printable, row)) for row in rows]
    columns = [Column(title, overflow="fold") for title in titles or [""] * len(cells[0])]
    table = Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=bool(titles))
    for row in cells:
        table.add_row(*row)
    out.print(indented(table))


def _name(tensor: Tensor) -> str:
    """The node's name, and what the script calls it."""
    name, label = tensor["name"], tensor["label"]
    return name if label in name.split("/") else f"{name} ({label})"


def _cells(tensor: Tensor) -> tuple[str, str, str]:
    shape = tensor["shape"]
    sizes = "any shape" if shape is None else ", ".join("?" if size is None else str(size) for size in shape)
    where = place(location(tensor)) if tensor["where"] else ""
    return _name(tensor), f"{tensor['dtype']} [{sizes}]", where


def _fp16_cells(output: Output) -> list[str]:
    figures = output["fp16"]
    difference = "-" if figures["difference"] is None else f"{figures['difference']:.3g}"
    shares = (figures["agreement"], figures["accuracy"], figures["accuracy_fp16"])
    percents = ["-" if share is None else f"{share:.2%}" for share in shares]
    return [output["name"], "overflow" if figures["overflows"] else difference, *percents]


def export_json(export: Export) -> dict[str, Any]:
    model, is_written = export.model, export.size is not None
    return {
        "status": "exported" if is_written else "failed",
        "file": str(export.request.target) if is_written else None,
        "bytes": export.size,
        "checkpoint": str(export.request.checkpoint.path),
        "kind": model["kind"],
        "inputs": list(map(_with_path, model["inputs"])),
        "outputs": list(map(_with_path, model["outputs"])),
        "switches": list(map(_with_path, model["switches"])),
        "dropouts": model["dropouts"],
        "weights": model["weights"],
        "op_types": sorted(op["type"] for op in model["ops"]),
        "batches": model["batches"],
        "evaluation_batches": model["evaluation_batches"],
        "samples": model["samples"],
        "findings": [
            {"rule": item.rule, "severity": item.severity, "message": item.message, "remedy": item.remedy}
            | _path_and_line(item.where)
            for item in export.findings
        ],
        "atc": shlex.join(export.atc) if is_written else None,
        "atc_was_run": False,
    }


def failure_json(failure: NotExported) -> dict[str, Any]:
    return {"status": "error", "error": str(failure), "candidates": list(map(_with_path, failure.candidates))}


def _with_path(item: Located) -> dict[str, Any]:
    return {key: value for key, value in item.items() if key != "where"} | _path_and_line(location(item))


def _path_and_line(where: Location | None) -> dict[str, Any]:
    return {"path": where.file if where else None, "line": where.line if where else None}
