"""The text of a helper file, and whether a file on disk is one that npumigrate wrote.

Every release must recognise the files of earlier ones, so the marker line and `_checksum` are fixed.
"""

from __future__ import annotations

import os
import re
import zlib
from enum import Enum, auto
from functools import cache, lru_cache
from pathlib import Path

from npumigrate.engine.snippets import snippet_text
from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.helper_files import HELPERS, LAUNCHER
from npumigrate.source.document import read_bytes
from npumigrate.source.encoding import decode_text
from npumigrate.source.text import Source
from npumigrate.staging.first_format import fingerprint

_MARKER = re.compile(r"^# npumigrate: shared helper \((\w+)\)", re.MULTILINE)
_HEADER = """\
# npumigrate: shared helper ({checksum})
# The scripts in this folder import this file, so commit it and ship it with them.
# npumigrate keeps it up to date for as long as nobody edits it.
"""
_LAUNCHER_HEADER = """\
# npumigrate: shared helper ({checksum})
# `npumigrate launcher` wrote this file, and upgrades it for as long as nobody edits it.
"""
# A script's NPU options cannot be written into a file that other scripts share, so these functions take a config.
_WITH_CONFIG = {
    "def init_hccl():": "def init_hccl(config=None):",
    "= init_resource()": "= init_resource(config)",
    "def hccl_strategy():": "def hccl_strategy(config=None):",
    "    init_hccl()": "    init_hccl(config)",
}
_WITH_TF_KERAS = {"import keras\nimport tensorflow as tf\n": "import tensorflow as tf\nfrom tensorflow import keras\n"}


class HelperState(Enum):
    MISSING = auto()
    CURRENT = auto()
    OLDER = auto()  # unedited, from another release
    EDITED = auto()
    USERS_FILE = auto()


def helper_bytes(name: str) -> bytes:
    return _text(name, _current_checksum(name)).encode()


def _text(name: str, checksum: str) -> str:
    header = _LAUNCHER_HEADER if name == LAUNCHER else _HEADER
    return header.format(checksum=checksum) + _body(name)


@cache
def _body(name: str) -> str:
    helper = HELPERS[name]
    text = re.sub(r"(?m)^from \.(?=\w)", "from npumigrate_", snippet_text(helper.snippet))
    replacements = {}
    if helper.snippet == "hccl":
        replacements = _WITH_CONFIG
    elif helper.uses_tf_keras:
        replacements = _WITH_TF_KERAS
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


@cache
def _current_checksum(name: str) -> str:
    return _checksum(_text(name, "0"))


def _checksum(text: str) -> str:
    """Covers the code's structure and every word, those of comments too. Layout, quotes and line endings are free."""
    words = sorted(re.findall(r"\w+", _MARKER.sub("", text)))
    structure = fingerprint(Source(text).tree.body)
    return f"{zlib.crc32(' '.join([structure, *words]).encode()):08x}"


def helper_state(folder: Path, name: str) -> HelperState:
    path = folder / f"{name}.py"
    if os.path.exists(folder / name / "__init__.py"):  # Python would import this package instead
        return HelperState.USERS_FILE
    if not os.path.lexists(path):
        return HelperState.MISSING
    try:
        return state_of_bytes(read_bytes(path), name)
    except NpumigrateError:
        return HelperState.USERS_FILE


@lru_cache(maxsize=32)
def state_of_bytes(data: bytes, name: str) -> HelperState:
    marker = _MARKER.search(data.decode("utf-8-sig", "replace"))
    if marker is None:
        return HelperState.USERS_FILE
    try:
        is_edited = _checksum(decode_text(data)) != marker[1]
    except NpumigrateError:
        is_edited = True
    if is_edited:
        return HelperState.EDITED
    return HelperState.CURRENT if marker[1] == _current_checksum(name) else HelperState.OLDER


def is_helper_file(path: Path, data: bytes) -> bool:
    """Whether npumigrate wrote a file. It may have been edited since."""
    is_named_so = path.suffix == ".py" and path.stem in HELPERS
    return is_named_so and state_of_bytes(data, path.stem) is not HelperState.USERS_FILE
