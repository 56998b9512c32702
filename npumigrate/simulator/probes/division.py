"""Python 2's division for the reference run of a Python 2 program. It records each place where Python 3 differs.

execution/old_code.py writes the calls into a copy of the source. The functions are builtins, so that the copy
needs no import and keeps its line numbers.
"""

from __future__ import annotations

import builtins
import numbers
import sys
from typing import Any, Callable, Tuple

from npumigrate.simulator import plan
from npumigrate.simulator.probe import Probe

# The number of a file, and of a division in it.
Site = Tuple[int, int]

# For each site that was recorded, whether a division had a remainder, and whether such a one was negative.
_recorded: dict[Site, tuple[bool, bool]] = {}


def create(options: dict[str, Any]) -> Probe:
    vars(builtins).update(__python2_divide__=_divide, __python2_owner__=_Owner, __python2_float__=_WasFloat.of)
    return Probe()


def _divide(left: Any, right: Any, site: Site, in_place: bool = False) -> Any:
    if _is_integer(left) and _is_integer(right):
        _record(left, right, site)
        if not in_place:
            return left // right
        left //= right
    elif in_place:
        left /= right
    else:
        return left / right
    return left


def _is_integer(value: Any) -> bool:
    if isinstance(value, _WasFloat):
        return False
    if isinstance(value, (list, tuple)):
        return all(map(_is_integer, value))
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        return value.dtype.kind in "biu"
    if _is_tensorflows(value):
        return type(value).__name__ == "Dimension" or getattr(getattr(value, "dtype", None), "is_integer", False)
    return isinstance(value, numbers.Integral)


def _is_tensorflows(value: Any) -> bool:
    return type(value).__module__.startswith("tensorflow")


def _record(left: Any, right: Any, site: Site) -> None:
    example = ""
    if _is_tensorflows(left) or _is_tensorflows(right):
        has_remainder = is_negative = True  # the values of a tensor are not known yet
    else:
        quotient, remainder = divmod(left, right)
        has_remainder = _any(remainder)
        is_negative = has_remainder and _any(quotient < 0)
        if not getattr(quotient, "ndim", 0):
            example = f"{left} / {right}"
    if site not in _recorded or (has_remainder, is_negative) > _recorded[site]:
        _recorded[site] = has_remainder, is_negative
        facts = {"has_remainder": has_remainder, "is_negative": is_negative, "example": example}
        plan.record("division", file=site[0], number=site[1], **facts)


def _any(value: Any) -> bool:
    return bool(value.any() if hasattr(value, "any") else value)


class _Dividend:
    def __init__(self, value: Any, site: Site) -> None:
        self._value, self._site = value, site

    def __itruediv__(self, divisor: Any) -> Any:
        return _divide(self._value, divisor, self._site, in_place=True)


class _Owner:
    """Stands for the `x` in `x[i] /= n` and `x.size /= n`, so that `x` and `i` are still evaluated once."""

    def __init__(self, owner: Any, site: Site) -> None:
        object.__setattr__(self, "parts", (owner, site))

    def __getattribute__(self, name: str) -> _Dividend:
        owner, site = object.__getattribute__(self, "parts")
        return _Dividend(getattr(owner, name), site)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "parts")[0], name, value)

    def __getitem__(self, key: Any) -> _Dividend:
        owner, site = object.__getattribute__(self, "parts")
        return _Dividend(owner[key], site)

    def __setitem__(self, key: Any, value: Any) -> None:
        object.__getattribute__(self, "parts")[0][key] = value


def _stays_float(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: _WasFloat.of(method(*arguments))


class _WasFloat(int):
    """A result of `math.floor` or `math.ceil`. It was a float on Python 2, so dividing it did not round."""

    @staticmethod
    def of(value: Any) -> Any:
        return _WasFloat(value) if type(value) is int else value

    __add__ = __radd__ = _stays_float(int.__add__)
    __mul__ = __rmul__ = _stays_float(int.__mul__)
    __sub__ = _stays_float(int.__sub__)
    __rsub__ = _stays_float(int.__rsub__)

    def __reduce__(self) -> Any:
        return int, (int(self),)
