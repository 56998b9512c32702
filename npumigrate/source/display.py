"""How paths are written in messages and in commands that a user may paste."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path


def shown(path: Path) -> str:
    """The path relative to the working folder, if it is inside it."""
    if path.is_absolute():
        for folder in (os.getcwd(), os.path.realpath(os.getcwd())):
            if path.is_relative_to(folder):
                return str(path.relative_to(folder))
    return str(path)


def shell_word(text: str) -> str:
    """One argument for the user's shell. A path that starts with a hyphen gets "./", so that it is no option."""
    if text.startswith("-"):
        text = os.path.join(".", text)
    if re.fullmatch(r"[\w./:=+-]+", text.replace(os.sep, "/")):
        return text
    return f'"{text}"' if os.name == "nt" else shlex.quote(text)
