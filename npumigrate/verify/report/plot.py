"""Loss curves in text: the first as a line, the others as marks on it, so that overlaps stay visible."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping

from rich.text import Text

from npumigrate.verify.recording import Curve

_ROWS = 8
_LABEL_WIDTH = 10
_MIN_COLUMNS = 20
_MAX_COLUMNS = 66
_MARKS_PER_CURVE = 22
_MARKS = (("o", "magenta"), ("+", "yellow"))
_LINE_STYLE = "cyan"
_EMPTY_BRAILLE = 0x2800
# The bit of a Braille character for each of its two by four dots.
_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))


def plot(title: str, curves: Mapping[str, Curve], width: int, ascii_only: bool) -> list[Text]:
    """Return the lines of the plot, or no lines if fewer than two steps have a finite value."""
    finite: dict[str, Curve] = {}
    for name, curve in curves.items():
        points = {step: value for step, value in curve.items() if math.isfinite(value)}
        if points:
            finite[name] = points
    if len({step for curve in finite.values() for step in curve}) < 2:
        return []
    canvas = _Canvas(list(finite.values()), max(_MIN_COLUMNS, min(width - _LABEL_WIDTH - 2, _MAX_COLUMNS)), ascii_only)
    (first_name, first), *others = finite.items()
    canvas.draw_line(first)
    legend = Text.assemble((title, "bold"), "   ", ("..." if ascii_only else "⠤⠤⠤", _LINE_STYLE), f" {first_name}")
    # The last curve is the rounded run. It gets the last mark, however many curves there are.
    marks = _MARKS[-len(others) :]
    for (name, curve), mark in zip(others, marks, strict=False):
        canvas.draw_marks(curve, mark)
        legend.append_text(Text.assemble("   ", mark, f" {name}"))
    return [legend, *canvas.lines()]


class _Canvas:
    def __init__(self, curves: list[Curve], columns: int, ascii_only: bool) -> None:
        steps = [step for curve in curves for step in curve]
        values = [value for curve in curves for value in curve.values()]
        self._first, self._last = min(steps), max(steps)
        self._low, self._high = min(values), max(values)
        self._columns = columns
        self._ascii_only = ascii_only
        self._dots: dict[tuple[int, int], int] = {}
        self._marks: dict[tuple[int, int], tuple[str, str]] = {}

    def _points(self, curve: Curve) -> list[tuple[int, int]]:
        """Return (x, y) in dots. Steps that have the same x are averaged."""
        span = self._high - self._low

        def column(step: int) -> int:
            return round((step - self._first) / (self._last - self._first) * (2 * self._columns - 1))

        points = []
        for x, steps in itertools.groupby(sorted(curve), column):
            heights = [(self._high - curve[step]) / span if span else 0.5 for step in steps]
            points.append((x, round(sum(heights) / len(heights) * (4 * _ROWS - 1))))
        return points

    def draw_line(self, curve: Curve) -> None:
        points = self._points(curve)
        for (x0, y0), (x1, y1) in zip(points, [*points[1:], points[-1]], strict=True):
            length = max(x1 - x0, abs(y1 - y0), 1)
            for along in range(length + 1):
                x, y = round(x0 + (x1 - x0) * along / length), round(y0 + (y1 - y0) * along / length)
                self._dots[x // 2, y // 4] = self._dots.get((x // 2, y // 4), 0) | _DOTS[x % 2][y % 4]

    def draw_marks(self, curve: Curve, mark: tuple[str, str]) -> None:
        points = self._points(curve)
        for x, y in points[:: math.ceil(len(points) / _MARKS_PER_CURVE)]:
            column, row = x // 2, y // 4
            if (column, row) in self._marks:
                # Move to the side, so that the earlier mark stays visible.
                column += 1 if column == 0 else -1
            self._marks[column, row] = mark

    def lines(self) -> Iterator[Text]:
        tick, edge, corner, rule = "+|+-" if self._ascii_only else "┤│└─"
        digits = self._label_digits()
        labels = {0: f"{self._high:.{digits}g}", _ROWS - 1: f"{self._low:.{digits}g}"}
        for row in range(_ROWS):
            label = labels.get(row, "")
            line = Text.assemble((f"{label:>{_LABEL_WIDTH}} {tick if label else edge}", "dim"))
            for column in range(self._columns):
                line.append(*self._cell(column, row))
            line.rstrip()
            yield line
        yield Text(" " * (_LABEL_WIDTH + 1) + corner + rule * self._columns, "dim")
        start = f"step {self._first}"
        yield Text(" " * (_LABEL_WIDTH + 2) + start + str(self._last).rjust(self._columns - len(start)), "dim")

    def _label_digits(self) -> int:
        """A nearly flat curve needs more digits, if its labels have room for them."""
        size = abs(self._high)
        is_nearly_flat = 0 < self._high - self._low < size / 100
        return 6 if is_nearly_flat and 0.01 < size < 10_000 else 4

    def _cell(self, column: int, row: int) -> tuple[str, str]:
        """Return a character and its style."""
        if (column, row) in self._marks:
            return self._marks[column, row]
        dots = self._dots.get((column, row))
        if not dots:
            return " ", _LINE_STYLE
        if self._ascii_only:
            return ".", _LINE_STYLE
        return chr(_EMPTY_BRAILLE + dots), _LINE_STYLE
