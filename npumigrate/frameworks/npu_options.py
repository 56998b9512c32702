"""Checks the keys, values and combinations of an NpuOptimizer entry against npu_options.toml."""

from __future__ import annotations

import difflib
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from npumigrate.errors import NpumigrateError
from npumigrate.tables import table

_FIELDS = {"b": "true or false", "i": "a whole number", "s": "text"}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_INT64 = range(-(2**63), 2**63)


@dataclass(frozen=True)
class Option:
    """A row of the table. Its header explains the columns."""

    field: str | None = None
    values: tuple[str | int, ...] = ()
    min: int | None = None
    max: int | None = None
    format: str | None = None
    since: str | None = None
    deprecated: bool = False


@dataclass(frozen=True)
class Setting:
    """What one key holds: the AttrValue field, and the value, with bytes as text. None is "not known"."""

    field: str | None
    value: Any = None
    # Whether the value named a folder where the script ran.
    is_folder: bool | None = None


@dataclass(frozen=True)
class Problem:
    key: str
    message: str
    # False for an unknown key: the adapter ignores it, and its list keeps growing.
    fatal: bool = True


@functools.cache
def known_options() -> Mapping[str, Option]:
    rows = table(__file__, "npu_options")["options"].items()
    return {key: Option(**{**row, "values": tuple(row.get("values", ()))}) for key, row in rows}


def nearest_key(key: str) -> str | None:
    return next(iter(difflib.get_close_matches(key, known_options(), 1, 0.7)), None)


def check_options(settings: Mapping[str, Setting]) -> list[Problem]:
    """Everything that is wrong with one whole entry."""
    problems = [problem for key in sorted(settings) if (problem := check_setting(key, settings[key]))]
    return problems + check_combination({key: setting.value for key, setting in settings.items()})


def check_setting(key: str, setting: Setting) -> Problem | None:
    option = known_options().get(key)
    if option is None:
        hint = f" Did you mean {nearest}?" if (nearest := nearest_key(key)) else ""
        return Problem(key, f"{key} is not a known option, and the NPU adapter would ignore it.{hint}", False)
    if option.field and setting.field and setting.field != option.field:
        return Problem(key, f"{key} is read from .{option.field} ({_FIELDS[option.field]}), not .{setting.field}")
    if setting.value is None or not (expected := _unmet(option, setting)):
        return None
    return Problem(key, f"{key} must be {expected}, not {setting.value!r}")


def check_combination(values: Mapping[str, Any]) -> list[Problem]:
    """The combinations that the adapter rejects. A value of None gets the benefit of the doubt."""
    problems = {
        rule["message"]: _keys(rule)[0] for rule in table(__file__, "npu_options")["rejected"] if _applies(rule, values)
    }
    return [Problem(key, message) for message, key in problems.items()]


def parse_setting(key: str, text: str) -> Setting:
    """Turn the VALUE of KEY=VALUE into the field that the key is read from, or refuse it."""
    field = known_options().get(key, Option()).field or _guess_field(text)
    value: Any = text
    if field == "b":
        value = _FLAGS.get(text.lower())
    elif field == "i":
        value = int(text) if re.fullmatch(r"[-+]?[0-9]{1,19}", text) and int(text) in _INT64 else None
    if value is None:
        raise NpumigrateError(f"{key} must be {_FIELDS[field]}, not {text!r}")
    setting = Setting(field, value)
    if (problem := check_setting(key, setting)) and problem.fatal:
        raise NpumigrateError(problem.message)
    return setting


def _guess_field(text: str) -> str:
    if text.lower() in ("true", "false"):
        return "b"
    return "i" if re.fullmatch(r"-?[0-9]+", text) else "s"


def _keys(rule: dict[str, Any]) -> list[str]:
    return [*rule.get("present", ()), *rule.get("on", ())]


def _applies(rule: dict[str, Any], values: Mapping[str, Any]) -> bool:
    excuses = rule.get("unless", {}).items()
    return (
        all(key in values for key in _keys(rule))
        and all(values[key] for key in rule.get("on", ()))
        and not ("needs" in rule and all(key in values for key in rule["needs"]))
        and not any(key in values and values[key] in (None, *legal) for key, legal in excuses)
    )


def _unmet(option: Option, setting: Setting) -> str | None:
    """What the value should have been, if it is not."""
    value = setting.value
    if value == "" and option.format != "folder":
        return None  # The adapter takes empty text for "not set".
    if option.values and value not in option.values:
        return "one of " + ", ".join(map(str, option.values))
    if isinstance(value, int) and option.min is not None and value < option.min:
        return f"at least {option.min}"
    if isinstance(value, int) and option.max is not None and value > option.max:
        return f"at most {option.max}"
    if option.format == "folder":
        return "a local folder that exists" if setting.is_folder is False or "://" in str(value) else None
    if option.format:
        expected, is_valid = _FORMATS[option.format]
        return None if is_valid(str(value)) else expected
    return None


def _matches(pattern: str) -> Callable[[str], bool]:
    return lambda text: re.fullmatch(pattern, text.replace(" ", "")) is not None


def _separated(item: str, separator: str) -> str:
    return f"{item}(?:{separator}{item})*"


def _step_ranges(text: str) -> Iterator[bool]:
    for part in text.split("|"):
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part)
        yield match is not None and (match[2] is None or int(match[1]) < int(match[2]))


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


_NUMBERS = _separated("-?[0-9]+", ",")
_FORMATS: dict[str, tuple[str, Callable[[str], bool]]] = {
    "digits": ("a number of bytes", _matches(_separated("[0-9]+", r"\*"))),
    "devices": ("device numbers, such as 0,1", _matches(_separated("[0-7]", ","))),
    "dims": ("sizes such as 8,8;16,16", _matches(_separated(_NUMBERS, ";") + ";?")),
    "shapes": ("shapes such as x:-1,28;y:-1", _matches(_separated(f"[^;]+:(?:{_NUMBERS})?", ";") + ";?")),
    "ranges": ("data:[...], getnext:[...] or both", _matches(_separated(r"(?:data|getnext):\[[^;]*\]", ";"))),
    "steps": (
        "up to 100 steps such as 0|5-10",
        lambda text: text.count("|") < 100 and all(_step_ranges(text)),
    ),
    "json": ("a JSON object", _is_json_object),
}
