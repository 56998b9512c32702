"""Reads CANN's list of the op types that the adapter may send to the device."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.source.encoding import decode_text

_NAME = "npu_supported_ops.json"
# The adapter's own default, and where CANN's packages are installed for root and for other users.
_USUAL_FOLDERS = [
    os.path.expanduser(f"{root}/{folder}")
    for root in ("/usr/local/Ascend", "~/Ascend")
    for folder in ("opp", "cann/opp", "ascend-toolkit/latest/opp", "nnae/latest/opp")
]
# A real list has about 50 kB.
_LARGEST_MB = 10
_EXPECTED = 'It should look like {"Abs": {"isGray": false, "isHeavy": false}, ...}.'


@dataclass(frozen=True)
class OpList:
    file: Path
    # For each listed type, whether it is gray, which keeps it on the host in mixed mode.
    is_gray: dict[str, bool]


def find_op_list(given: Path | None) -> OpList | None:
    """Return the list that the user named, or else that of an installed CANN with its custom op packages."""
    if given:
        return OpList(given, _read_main_list(given))
    variable = os.environ.get("ASCEND_OPP_PATH")
    for folder in map(Path, [variable] if variable else _USUAL_FOLDERS):
        for layout in ("built-in/framework/tensorflow", "framework/built-in/tensorflow"):
            file = folder / layout / _NAME
            if os.path.isfile(file):
                types = _read_main_list(file)
                for custom in filter(os.path.isfile, _custom_lists(folder)):
                    types.update(_read(custom))
                return OpList(file, types)
    return None


def _custom_lists(folder: Path) -> Iterator[Path]:
    yield folder / "framework/custom/tensorflow" / _NAME
    packages = [Path(path) for path in os.environ.get("ASCEND_CUSTOM_OPP_PATH", "").split(os.pathsep) if path]
    # Its one line is "load_priority=first,second".
    vendors = folder / "vendors/config.ini"
    if os.path.isfile(vendors):
        names = _text(vendors).partition("\n")[0].partition("=")[2].split(",")
        packages += [folder / "vendors" / name.strip() for name in names]
    for package in packages:
        yield package / "framework/tensorflow" / _NAME


def _read_main_list(file: Path) -> dict[str, bool]:
    types = _read(file)
    if not types:
        raise NpumigrateError(f"{file}: the op list names no ops. {_EXPECTED}")
    return types


def _read(file: Path) -> dict[str, bool]:
    try:
        entries = json.loads(_text(file))
    except (ValueError, RecursionError) as error:
        raise NpumigrateError(f"{file}: the op list is not valid JSON: {error}") from None
    if not isinstance(entries, dict):
        raise NpumigrateError(f"{file}: the op list is not a JSON object. {_EXPECTED}")
    for name, entry in entries.items():
        # CANN's other JSON files about ops have objects inside each entry.
        if not isinstance(entry, dict) or any(isinstance(value, dict | list) for value in entry.values()):
            raise NpumigrateError(f"{file}: {name!r} is not the entry of an op list. {_EXPECTED}")
        if not isinstance(entry.get("isGray", False), bool):
            raise NpumigrateError(f"{file}: isGray of {name!r} must be true or false, not {entry['isGray']!r}")
    return {name: entry.get("isGray", False) for name, entry in entries.items()}


def _text(file: Path) -> str:
    limit = _LARGEST_MB * 2**20
    try:
        with file.open("rb") as stream:
            content = stream.read(limit + 1)
        if len(content) > limit:
            raise NpumigrateError(f"larger than {_LARGEST_MB} MB, which no op list is")
        return decode_text(content)
    except OSError as error:
        raise NpumigrateError(f"{file}: cannot be read: {error.strerror}") from None
    except NpumigrateError as error:
        raise NpumigrateError(f"{file}: {error}") from None
