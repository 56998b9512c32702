"""Streams the rows of an msprof CSV file, whatever a spreadsheet has done to it."""

from __future__ import annotations

import codecs
import csv
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, TextIO

from npumigrate.errors import NpumigrateError
from npumigrate.profiling.msprof.cells import decimal_mark, number

TableKind = Literal["op_summary", "op_statistic", "step_trace", "aicpu"]
Row = list[str]

_REQUIRED: dict[TableKind, dict[str, str]] = {
    "op_summary": {"opname": "Op Name", "taskduration": "Task Duration(us)"},
    "op_statistic": {"optype": "OP Type", "count": "Count", "totaltime": "Total Time(us)"},
    "step_trace": {"iterationid": "Iteration ID", "iterationtime": "Iteration Time(us)"},
    "aicpu": {"node": "Node", "totaltime": "Total_time(us)"},
}
_UNDERSCORED = (
    "device_id",
    "aicore_time",
    "aiv_time",
    *(f"{core}{pipe}_ratio" for core in ("", "aic_", "aiv_") for pipe in ("mac", "vec", "mte1", "mte2")),
)
# PyTorch's kernel_details.csv is op_summary under other names.
_ALIASES = {
    "name": "opname",
    "type": "optype",
    "acceleratorcore": "tasktype",
    "starttime": "taskstarttime",
    "duration": "taskduration",
    "waittime": "taskwaittime",
    **{name.replace("_", ""): name for name in _UNDERSCORED},
}
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "μs": 1.0, "ms": 1e3, "s": 1e6}
_TITLE_ROWS_ALLOWED = 50
_SAMPLE_ROWS = 500
_ADVICE = "Use the file as msprof wrote it."


class Column(NamedTuple):
    position: int
    title: str
    unit: str


class _Header(NamedTuple):
    kind: TableKind
    columns: dict[str, Column]
    titles: Row
    delimiter: str
    line: int


class Table:
    """Columns are named in lower case, without spaces or unit: `Task Duration(us)` is `taskduration`.

    Only those of `_UNDERSCORED` have underscores, however the header is spelt.
    """

    def __init__(self, path: Path, file: TextIO) -> None:
        self.path = path
        self._header = _find_header(path, file)
        self.kind = self._header.kind
        self.columns = self._header.columns
        self.width = max(position for position, title in enumerate(self._header.titles) if title.strip()) + 1
        self.line = self._header.line
        self._rows = self._read(file)
        self._sample = list(itertools.islice(self._rows, _SAMPLE_ROWS))
        self._mark = self._decimal_mark()

    def __iter__(self) -> Iterator[Row]:
        for line, row in itertools.chain(self._sample, self._rows):
            self.line = line
            yield row

    def first_row(self) -> Row:
        return self._sample[0][1] if self._sample else []

    def text(self, name: str) -> Callable[[Row], str]:
        """A function that gives that column's cell, or nothing if there is none."""
        if name not in self.columns:
            return lambda row: ""
        position = self.columns[name].position
        return lambda row: row[position].strip() if position < len(row) else ""

    def amount(self, name: str, scale: float = 1.0) -> Callable[[Row], float | None]:
        """A function that gives that column's number, or None if it was not measured."""
        if name not in self.columns:
            return lambda row: None
        column = self.columns[name]

        def read(row: Row) -> float | None:
            try:
                value = number(row[column.position], self._mark)
            except IndexError:
                raise self.error(f"the row ends before {column.title}: the file was cut short or edited") from None
            except ValueError:
                start = row[column.position][:40]
                raise self.error(f"{column.title} is {start!r}, which is not an amount") from None
            return None if value is None else value * scale

        return read

    def microseconds(self, name: str, required: bool = False) -> Callable[[Row], float | None]:
        """As `amount`. A time threshold_owner header has no unit is not used."""
        column = self.columns.get(name)
        if column and column.unit in _MICROSECONDS:
            return self.amount(name, _MICROSECONDS[column.unit])
        if column and required:
            raise NpumigrateError(f"{self.path}: the header {column.title} has no unit, such as (us). {_ADVICE}")
        return lambda row: None

    def error(self, cause: str) -> NpumigrateError:
        return NpumigrateError(f"{self.path}, line {self.line}: {cause}. {_ADVICE}")

    def _read(self, file: TextIO) -> Iterator[tuple[int, Row]]:
        reader = csv.reader(file, delimiter=self._header.delimiter, strict=True)
        try:
            for row in reader:
                self.line = self._header.line + reader.line_num
                if row[1:] == self._header.titles[1:]:
                    raise self.error("the header comes again, so this may be two exports of one run, joined")
                if len(row) > self.width and any(cell.strip(" \t;") for cell in row[self.width :]):
                    raise self.error(
                        f"{len(row)} cells stand under {self.width} headers, "
                        "as when a decimal comma or a list of shapes is saved without quotes"
                    )
                if any(cell.strip(" \t;") for cell in row):
                    yield self.line, row
        except csv.Error as error:
            self.line = self._header.line + reader.line_num
            raise self.error(f"not valid CSV ({error}): the file was cut short or edited") from None

    def _decimal_mark(self) -> str:
        # Timestamps end in a tab, so a spreadsheet leaves them as text with their decimal point.
        positions = [
            column.position
            for name, column in self.columns.items()
            if (column.unit or name.endswith("ratio")) and not re.search("start|end$|stamp", name)
        ]
        try:
            return decimal_mark(row[at] for _, row in self._sample for at in positions if at < len(row))
        except ValueError as error:
            raise NpumigrateError(f"{self.path}: {error}. {_ADVICE}") from None


class NotATable(NpumigrateError):
    """The file has none of the headers that we know."""


@contextmanager
def open_table(path: Path) -> Iterator[Table]:
    with path.open(encoding=_encoding(path), errors="replace", newline="") as file:
        yield Table(path, file)


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(200)
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise NpumigrateError(f"{path} is a workbook or an archive. Save it as CSV, or unpack it.")
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if b"\0" in start:
            raise NpumigrateError(f"{path} is a binary file. Give a CSV file of msprof, or its folder.")
        for codec in ("utf-8-sig", "gb18030"):
            file.seek(0)
            decoder = codecs.getincrementaldecoder(codec)()
            try:
                while chunk := file.read(1 << 20):
                    decoder.decode(chunk)
            except UnicodeError:
                continue
            return codec
    return "cp1252"


def _find_header(path: Path, file: TextIO) -> _Header:
    """The first line that has the columns of a known table. If none does, the error describes the closest line."""
    cause = "it is empty"
    closest = None  # the share of required columns that the closest line has, and its number of columns
    for line_number in range(1, _TITLE_ROWS_ALLOWED + 2):
        line = file.readline(20_000).lstrip("\ufeff")
        if line.strip() and closest is None:
            cause = "it has no header of op_summary, op_statistic, step_trace or aicpu"
        for delimiter in ",;\t":
            titles = next(csv.reader([line.replace("\0", "")], delimiter=delimiter), [])
            columns = _columns(titles)
            for kind, required in _REQUIRED.items():
                missing = [title for name, title in required.items() if name not in columns]
                if not missing:
                    return _Header(kind, columns, titles, delimiter, line_number)
                if len(missing) == len(required) or len(columns) < 2:
                    continue
                likeness = (1 - len(missing) / len(required), len(columns))
                if closest is None or likeness > closest:
                    closest = likeness
                    cause = f"it has no column {' or '.join(missing)}, which {kind} needs"
    raise NotATable(f"{path} is not a table of msprof: {cause}.")


def _columns(titles: Row) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for position, title in enumerate(titles):
        name, _, unit = "".join(unicodedata.normalize("NFKC", title).lower().split()).partition("(")
        name = re.sub("[_-]", "", name)
        columns.setdefault(_ALIASES.get(name, name), Column(position, title.strip(), unit.rstrip(");")))
    return columns
