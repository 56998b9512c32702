"""Reads TOML: the project's own tables, and users' settings."""

from __future__ import annotations

import sys
from functools import cache
from pathlib import Path
from typing import Any


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError` for text that is not TOML."""
    # Imported here, because most runs read no TOML.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text)


@cache
def table(beside: str, name: str) -> dict[str, Any]:
    """The file NAME.toml in a module's folder, as in `table(__file__, "old_names")`."""
    return parse_toml(Path(beside).with_name(f"{name}.toml").read_text("utf-8"))
