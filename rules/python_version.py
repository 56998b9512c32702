"""Report files that Python 3.7 cannot run.

TensorFlow 1.15 on Ascend needs Python 3.7. A Python 2 or 3.6 file is migrated in its own syntax, and not converted.
"""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.analysis.entry import uses_tensorflow
from npumigrate.analysis.module import Module
from npumigrate.engine.finding import Finding
from npumigrate.engine.registry import Phase
from npumigrate.engine.settings import Settings
from npumigrate.source.parsing import Dialect

PHASE = Phase.SCREEN
ANY_FILE = True
EXAMPLE = """\
import tensorflow as tf

print tf.__version__
"""

_REMEDIES = {
    Dialect.PYTHON2: "This file has Python 2 syntax, or mixes tabs and spaces, and the NPU runtime needs Python 3.7. "
    "Convert it, for example with 2to3.",
    Dialect.PYTHON36: "This file uses `async` or `await` as a name, and the NPU runtime needs Python 3.7, "
    "where both are keywords. Rename it.",
}


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    source = module.source
    if source.dialect in _REMEDIES:
        is_needed = uses_tensorflow(module) or any(map(uses_tensorflow, module.project.importers(module)))
        yield Finding(source.first_old_line, _REMEDIES[source.dialect], advice=not is_needed)
