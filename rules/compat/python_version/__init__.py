"""Convert Python 2 into code that gives the same results on Python 2.7 and 3.7.

TensorFlow 1.15 on Ascend needs Python 3.7. What is sure to fail there, such as a print statement or `xrange`, is
converted wherever it is. What only has another meaning, such as `map` or a division of integers, is converted where
the file or its program is surely Python 2. The result may import six, which TensorFlow also needs. Files that no
TensorFlow program uses are left alone. See docs/old-code.md.
"""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.source.parsing import Dialect

from .._uses import runs_with_tensorflow
from . import classes, division, iteration, modules, names, package_imports, pickles, syntax
from .evidence import has_python2_habits
from .guards import is_guarded

PHASE = Phase.CONVERT
ANY_FILE = True
EXAMPLE = """\
import tensorflow as tf

for step in xrange(10 / 4):
    print step, tf.__version__
"""

_TOPICS = (names, modules, package_imports, iteration, classes, pickles, division)


def check_syntax(module: Module, settings: Settings) -> Iterator[Finding]:
    return syntax.check(module)


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    if module.source.dialect is not Dialect.CURRENT:
        return  # The syntax was not converted, and that has been reported.
    found = [finding for topic in _TOPICS for finding in topic.check(module)]
    found = [finding for finding in found if not _is_allowed_for(module, finding)]
    if not found:
        return
    if runs_with_tensorflow(module):
        yield from found
    elif work := [finding for finding in found if not finding.advice]:
        first = min(work, key=lambda finding: finding.line)
        yield Finding(first.at, f"This is Python 2 code. {syntax.NOT_USED}", advice=True)


def _is_allowed_for(module: Module, finding: Finding) -> bool:
    if isinstance(finding.at, int) or not is_guarded(module, finding.at):
        return False
    if finding.fix is None:
        return True  # A second run no longer knows that this was Python 2, and must give the same verdict.
    # In Python 2 code, a catch-all is there for other errors.
    return is_guarded(module, finding.at, trusts_catch_all=False) or not has_python2_habits(module)
