"""What the analysis of plain Python has to be told about installed libraries, which it never reads."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Libraries(NamedTuple):
    # Gives the one spelling of a dotted library name.
    canonical: Callable[[str], str]
    # The packages whose names the rules ask about.
    packages: frozenset[str]
    # These always mean the library, even if a folder of that name is beside the script.
    never_local: frozenset[str]
    # A star import of one of these binds no name that the rules ask about.
    general: frozenset[str]
    # For a library module, the names that its star import binds.
    star_names: Mapping[str, frozenset[str]]
    # Names that can only mean one thing, even where nothing imports them, each with its canonical name.
    unmistakable_names: Mapping[str, str]
    # Functions that call their first argument at once, like `tf.app.run(main)`, each with that parameter's keyword.
    runners: Mapping[str, str]
