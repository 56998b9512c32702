"""Loss curves in text: the first as a line, the others as marks on it, so that overlaps stay visible."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping

from rich.text import Text

Curve = Mapping[int, float]

_ROWS, _LABEL_WIDTH, _MOST_COLUMNS, _MOST_MARKS = 8, 10, 66, 22
_MARKS = (("o", "magenta"), ("+", "yellow"))
_LINE_STYLE = "cyan"
# The bit of a Braille character for each of its two by four dots.
_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))


def plot(title: str, curves: Mapping[str, Curve], width: int, ascii_only: bool) -> list[Text]:
    """Nothing, unless two steps have a finite value."""
    finite = {name: {s: v for s, v in curve.items() if math.isfinite(v)} for name, curve in curves.items()}
    finite = {name: curve for name, curve in finite.items() if curve}
    if len({step for curve in finite.values() for step in curve}) < 2:
        return []
    canvas = _Canvas(list(finite.values()), max(20, min(width - _LABEL_WIDTH - 2, _MOST_COLUMNS)), ascii_only)
    (first_name, first), *others = finite.items()
    canvas.draw_line(first)
    legend = Text.assemble((title, "bold"), "   ", ("..." if ascii_only else "⠤⠤⠤", _LINE_STYLE), f" {first_name}")
    for (name, curve), mark in zip(others, _MARKS[-len(others) :], strict=False):
        canvas.draw_marks(curve, mark)
        legend.append_text(Text.assemble("   ", mark, f" {name}"))
    return [legend, *canvas.lines()]


class _Canvas:
    def __init__(self, curves: list[Curve], columns: int, ascii_only: bool) -> None:
        steps, values = [s for curve in curves for s in curve], [v for curve in curves for v in curve.values()]
        self._first, self._last, self._low, self._high = min(steps), max(steps), min(values), max(values)
        self._columns, self._ascii_only = columns, ascii_only
        self._dots: dict[tuple[int, int], int] = {}
        self._marks: dict[tuple[int, int], tuple[str, str]] = {}

    def _points(self, curve: Curve) -> list[tuple[int, int]]:
        """In dots. Steps that share a column of dots are averaged."""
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
        for x, y in points[:: math.ceil(len(points) / _MOST_MARKS)]:
            # Beside an earlier mark, where it would hide that.
            taken = (x // 2, y // 4) in self._marks
            self._marks[x // 2 + (taken if x < 2 else -taken), y // 4] = mark

    def lines(self) -> Iterator[Text]:
        tick, edge, corner, rule = "+|+-" if self._ascii_only else "┤│└─"
        digits = 6 if 0 < self._high - self._low < abs(self._high) / 100 < 100 and abs(self._high) > 0.01 else 4
        for row in range(_ROWS):
            label = {0: f"{self._high:.{digits}g}", _ROWS - 1: f"{self._low:.{digits}g}"}.get(row, "")
            line = Text.assemble((f"{label:>{_LABEL_WIDTH}} {tick if label else edge}", "dim"))
            for column in range(self._columns):
                line.append(*self._marks.get((column, row)) or (self._character(column, row), _LINE_STYLE))
            line.rstrip()
            yield line
        yield Text(" " * (_LABEL_WIDTH + 1) + corner + rule * self._columns, "dim")
        start = f"step {self._first}"
        yield Text(" " * (_LABEL_WIDTH + 2) + start + str(self._last).rjust(self._columns - len(start)), "dim")

    def _character(self, column: int, row: int) -> str:
        dots = self._dots.get((column, row))
        return " " if not dots else "." if self._ascii_only else chr(0x2800 + dots)
