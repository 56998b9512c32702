"""Checks the keys, values and combinations of an NpuOptimizer entry against npu_options.toml."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from npumigrate.errors import NpumigrateError
from npumigrate.tables import table

_FIELDS = {"b": "true or false", "i": "a whole number", "s": "text"}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_INT64 = range(-(2**63), 2**63)
_MOST_DUMP_STEPS = 100  # the adapter's own limit


class KnownOption(NamedTuple):
    """A row of the table. The comment at the top of the table explains the columns."""

    field: str | None = None
    values: tuple[str | int, ...] = ()
    min: int | None = None
    max: int | None = None
    format: str | None = None
    since: str | None = None
    deprecated: bool = False


class Setting(NamedTuple):
    """What one key holds: the AttrValue field, and the value, with bytes as text. None means "not known"."""

    field: str | None
    value: Any = None
    # Whether the value named a folder where the script ran.
    is_folder: bool | None = None


class Problem(NamedTuple):
    key: str
    message: str
    # False for an unknown key: the adapter ignores it, and its list keeps growing.
    fatal: bool = True


@functools.cache
def known_options() -> Mapping[str, KnownOption]:
    rows = table(__file__, "npu_options")["options"].items()
    return {key: KnownOption(**{**row, "values": tuple(row.get("values", ()))}) for key, row in rows}


def nearest_key(key: str) -> str | None:
    matches = difflib.get_close_matches(key, known_options(), n=1, cutoff=0.7)
    return matches[0] if matches else None


def check_options(settings: Mapping[str, Setting]) -> list[Problem]:
    """Returns everything that is wrong with one whole entry."""
    problems = [problem for key in sorted(settings) if (problem := check_setting(key, settings[key]))]
    return problems + check_combination({key: setting.value for key, setting in settings.items()})


def check_setting(key: str, setting: Setting) -> Problem | None:
    option = known_options().get(key)
    if option is None:
        message = f"{key} is not a known option, and the NPU adapter would ignore it."
        if nearest := nearest_key(key):
            message += f" Did you mean {nearest}?"
        return Problem(key, message, fatal=False)
    if option.field and setting.field and setting.field != option.field:
        return Problem(key, f"{key} is read from .{option.field} ({_FIELDS[option.field]}), not .{setting.field}")
    if setting.value is not None and (expected := _unmet_requirement(option, setting)):
        return Problem(key, f"{key} must be {expected}, not {setting.value!r}")
    return None


def check_combination(values: Mapping[str, Any]) -> list[Problem]:
    """Returns the combinations that the adapter rejects. A value of None is unknown, and is taken to be legal."""
    keys_by_message = {}
    for combination in table(__file__, "npu_options")["rejected"]:
        if _is_present(combination, values):
            keys_by_message[combination["message"]] = _keys(combination)[0]
    return [Problem(key, message) for message, key in keys_by_message.items()]


def parse_setting(key: str, text: str) -> Setting:
    """Returns the setting for `--npu-option KEY=VALUE`. Raises `NpumigrateError` if the adapter would reject it."""
    field = known_options().get(key, KnownOption()).field or _guess_field(text)
    value: Any = text
    if field == "b":
        value = _BOOLEANS.get(text.lower())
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


def _keys(combination: dict[str, Any]) -> list[str]:
    return [*combination.get("present", ()), *combination.get("on", ())]


def _is_present(combination: dict[str, Any], values: Mapping[str, Any]) -> bool:
    """Returns whether some options make up one of the table's rejected combinations."""
    if not all(key in values for key in _keys(combination)):
        return False
    if not all(values[key] for key in combination.get("on", ())):
        return False
    if "needs" in combination and all(key in values for key in combination["needs"]):
        return False
    exceptions = combination.get("unless", {})
    return not any(key in values and values[key] in (None, *legal) for key, legal in exceptions.items())


def _unmet_requirement(option: KnownOption, setting: Setting) -> str | None:
    """Returns what the value should have been, or None if it is legal."""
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
    return lambda text: re.fullmatch(pattern, text) is not None


def _matches_without_spaces(pattern: str) -> Callable[[str], bool]:
    return lambda text: re.fullmatch(pattern, text.replace(" ", "")) is not None


def _separated(item: str, separator: str) -> str:
    return f"{item}(?:{separator}{item})*"


def _is_step_list(text: str) -> bool:
    parts = text.split("|")
    return len(parts) <= _MOST_DUMP_STEPS and all(map(_is_step_or_range, parts))


def _is_step_or_range(text: str) -> bool:
    match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", text)
    if match is None:
        return False
    first, last = match.groups()
    return last is None or int(first) < int(last)


def _is_json_object(text: str) -> bool:
    import json  # most runs do not need it

    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


_NUMBERS = _separated("[0-9]+", ",")
_SHAPE = _separated("-?[0-9]+", ",")
_RANGES = _separated(r"(?:data|getnext):\[[^;]*\]", ";")
# For each format in the table: its description in messages, and its test.
_FORMATS: dict[str, tuple[str, Callable[[str], bool]]] = {
    "digits": ("a number of bytes", _matches_without_spaces(_separated("[0-9]+", r"\*"))),
    "devices": ("device numbers, such as 0,1", _matches(_NUMBERS)),
    "dims": ("sizes such as 8,8;16,16, with no spaces", _matches(_separated(_NUMBERS, ";") + ";?")),
    "shapes": (
        "shapes such as x:-1,28;y:-1, with no spaces and no scalar",
        _matches(_separated(f"[^;]+:{_SHAPE}", ";") + ";?"),
    ),
    "ranges": ("data:[...], getnext:[...] or both", _matches_without_spaces(_RANGES)),
    "steps": (f"up to {_MOST_DUMP_STEPS} steps such as 0|5-10", _is_step_list),
    "json": ("a JSON object", _is_json_object),
}
