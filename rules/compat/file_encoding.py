"""Report files that are not UTF-8 and do not say what they are.

npumigrate reads such a file as GBK and keeps its bytes. Python 3 reads it as UTF-8, and stops.
"""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.SCREEN


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    source = module.source
    encoding = source.encoding
    if source.is_notebook:
        return
    if encoding.codec.startswith("utf-16"):
        yield Finding(1, "This file is UTF-16, which Python cannot run. Save it as UTF-8.")
    elif encoding.codec == "gb18030" and not encoding.declared:
        first = next(offset for offset, character in enumerate(source.text) if not character.isascii())
        yield Finding(
            source.position(first)[0],
            "This file is not UTF-8, and Python 3 may refuse to run it. "
            "Save it as UTF-8 or, if it is GBK, make `# -*- coding: gbk -*-` its first line.",
        )
