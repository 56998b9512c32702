"""Report imported modules that open a session which is not migrated.

npumigrate reads a script's own modules, but writes only the files that you name. The finding gives the command
that migrates the others.
"""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.rule_api import Finding, LeftOutFile, Phase, Settings
from npumigrate.source.display import shell_word

PHASE = Phase.CHECK


def check_left_out(file: LeftOutFile, settings: Settings) -> Iterator[Finding]:
    if file.unmigrated_session:
        yield Finding(
            file.alias,
            f"{file.name}:{file.unmigrated_session} opens a session that is not migrated. "
            f"Run: npumigrate {shell_word(file.name)} --inplace",
        )
