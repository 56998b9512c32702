"""Looks names up in old_names.toml."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from npumigrate.tables import table

# The packages that the table covers. A file that imports none of them does not need the table to be read.
PACKAGES = frozenset(
    ("tensorflow", "scipy", "sklearn", "urllib", "urllib2", "urlparse", "httplib", "cPickle", "copy_reg", "Queue",
     "ConfigParser", "StringIO", "cStringIO", "Tkinter")
)  # fmt: skip


class OldName(NamedTuple):
    """One row of the table, whose comments explain the fields."""

    old: str
    new: str | None = None
    remedy: str = ""
    only: list[str] | None = None
    keywords: dict[str, str] = {}  # noqa: RUF012
    most_positional: int | None = None
    python2: bool = True
    snippet: str | None = None

    @property
    def is_from_version_0(self) -> bool:
        """Whether TensorFlow 1.0 had dropped this name. Those of contrib, and private ones, went later."""
        if self.old.startswith("tensorflow.models.rnn."):
            return True
        is_later = self.old.startswith(("tensorflow.contrib", "tensorflow.examples", "tensorflow.models"))
        is_private = "._" in self.old
        return self.old.startswith("tensorflow.") and not is_later and not is_private

    def advice(self, name: str) -> str:
        if self.remedy:
            return f"{short(name)} is gone. {self.remedy}"
        return f"{short(name)} is gone, and its successor {short(self.new or '')} differs. Check your calls against it."

    def takes_positional(self, count: int) -> bool:
        """Whether that many positional arguments mean the same to the new name."""
        return self.most_positional is None or count <= self.most_positional


@cache
def old_names() -> dict[str, OldName]:
    data = table(__file__, "old_names")
    rows = {old: OldName(old, remedy=remedy) for old, remedy in data["gone"].items()}
    for old, snippet in data["rewritten"].items():
        rows[old] = OldName(old, remedy="Use Pillow or imageio, or install scipy<1.3 and Pillow.", snippet=snippet)
    for old, row in data["moved"].items():
        details = dict(row)
        rows[old] = OldName(old, new=details.pop("to"), **details)
    return rows


def look_up(name: str) -> OldName | None:
    """Returns the row for a name, or for the nearest package above it."""
    rows = old_names()
    while name and name not in rows:
        name = name.rpartition(".")[0]
    return rows.get(name)


def short(name: str) -> str:
    """Returns a name as people write it: `tf.mul` for `tensorflow.mul`."""
    return re.sub(r"^tensorflow\.(?!python|examples|models)", "tf.", name)
