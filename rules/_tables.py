"""Reads the TOML tables that stand beside the rules."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    with open(os.path.join(os.path.dirname(__file__), f"{name}.toml"), "rb") as file:
        return tomllib.load(file)
