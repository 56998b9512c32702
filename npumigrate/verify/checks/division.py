"""Reports each line of a Python 2 program where the division of Python 2 mattered in the reference run."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from pathlib import Path

from npumigrate.execution import events
from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.execution.records import Location, Outcome
from npumigrate.semantics.divisions import Division, divisions, operands
from npumigrate.semantics.module import Module
from npumigrate.verify.sources import parse
from npumigrate.verify.versions import Versions


class IntegerDivision(events.Record):
    # The place of the file among the original's files, and of the division among those of the file.
    file: int
    number: int
    # False if only the type of the result differs: 4 / 2 is 2.0 on Python 3.
    has_remainder: bool
    # True if the rounded result was below zero, or is not known.
    is_negative: bool
    # Such as "7 / 2". Empty for arrays and tensors.
    example: str


DIVISION = events.Event[IntegerDivision]("division")


def check_division(versions: Versions, reference: Iterable[Outcome], has_failed: bool) -> Iterator[RunFinding]:
    """Report the divisions of integers in the reference run that are still a `/` in the migrated program.

    `has_failed` says that the migrated run crashed or computed something else, which such a division may explain.
    """
    if versions.original is None:
        return
    records: dict[tuple[int, int], IntegerDivision] = {}
    for outcome in reference:
        for record in outcome.events(DIVISION):
            # A site is recorded again only when it differs in a further way.
            if record["has_remainder"] or (record["file"], record["number"]) not in records:
                records[record["file"], record["number"]] = record
    for file_number, file in enumerate(versions.original.files):
        own = {number: record for (place, number), record in sorted(records.items()) if place == file_number}
        if own:
            yield from _findings(versions, file, own, has_failed)


def _findings(
    versions: Versions, file: Path, records: dict[int, IntegerDivision], has_failed: bool
) -> Iterator[RunFinding]:
    assert versions.original
    original, migrated = parse(versions.original.files[file]), versions.migrated_modules.get(file)
    if original is None or migrated is None:
        return
    before = divisions(original)
    counterparts = _counterparts(before, divisions(migrated))
    for number, record in records.items():
        node = counterparts.get(before[number])
        if node is None or isinstance(node.op, ast.FloorDiv) or _makes_a_float(node):
            continue
        if _is_cut_off(migrated, node, record) or not (has_failed or record["has_remainder"]):
            continue
        # The user's file is the original if the rewriter worked on a copy of it.
        shown = before[number] if versions.original.kind == "script" else node
        severity: Severity = "error" if has_failed and record["has_remainder"] else "warning"
        example = f" ({record['example']})" if record["example"] else ""
        effect = "rounded the result down" if record["has_remainder"] else "gave an integer"
        yield RunFinding(
            "python2-division",
            severity,
            f"This line divides integers{example}. Python 2 {effect}, and Python 3 gives a float.",
            "Write // to keep the result of Python 2, or float(...) around one side if you want the fraction.",
            Location(str(file), operands(shown)[0].end_lineno or shown.lineno),
        )


def _counterparts(before: list[Division], after: list[Division]) -> dict[Division, Division]:
    """Pair the divisions of two versions of a file, by their operands and their order."""
    matcher = SequenceMatcher(a=[_key(node) for node in before], b=[_key(node) for node in after], autojunk=False)
    pairs: dict[Division, Division] = {}
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        pairs.update(zip(before[start:end], after[new_start:new_end], strict=False))
    return pairs


def _key(node: Division) -> str:
    return " by ".join(ast.dump(side) for side in operands(node)).replace("FloorDiv()", "Div()")


def _makes_a_float(node: Division) -> bool:
    """Whether the user has chosen the fraction, as in `float(a) / b`."""
    for side in operands(node):
        if isinstance(side, ast.Constant) and isinstance(side.value, float):
            return True
        if isinstance(side, ast.Call) and isinstance(side.func, ast.Name) and side.func.id == "float":
            return True
    return False


def _is_cut_off(module: Module, node: Division, record: IntegerDivision) -> bool:
    """`int(a / b)` is the same on both versions, unless it is negative."""
    outer = module.parent(node)
    is_in_int = isinstance(outer, ast.Call) and isinstance(outer.func, ast.Name) and outer.func.id == "int"
    return is_in_int and not record["is_negative"]
