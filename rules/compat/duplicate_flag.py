"""Report a command-line flag whose name absl has taken.

On TensorFlow 1.15, `tf.flags` is absl's, and absl defines `log_dir`, `verbosity` and others when TensorFlow is
imported. Defining one again raises DuplicateFlagError before training starts. A new name would change the script's
command line, so the choice is yours.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.npu_settings import constant
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, may_hide

from ._old_names import is_guarded

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf

tf.flags.DEFINE_string("log_dir", "logs", "Where summaries go.")
"""

TAKEN = frozenset(
    """
    alsologtostderr log_dir logtostderr only_check_args pdb_post_mortem profile_file run_with_pdb run_with_profiling
    showprefixforinfo stderrthreshold test_random_seed test_srcdir test_tmpdir use_cprofile_for_profiling v verbosity
    """.split()  # noqa: SIM905
)
_HOMES = (
    "tensorflow.flags.",
    "tensorflow.app.flags.",
    "tensorflow.python.platform.flags.",
    "absl.flags.",
    "absl.app.flags.",
)
# Code that has these deals with the clash itself.
_REMEDIES = ("delattr", "__delattr__", "remove_flag_values", "DuplicateFlagError")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    text = module.source.text
    if "DEFINE_" not in text or "del FLAGS" in text or any(reads_of(module, word) for word in _REMEDIES):
        return
    for name, calls in module.library_calls.items():
        for call in calls if name.startswith(_HOMES) and ".DEFINE_" in name else ():
            given = argument(call, "name", 0) or argument(call, "flag_name")
            flag = constant(module, given) if given else None
            if flag in TAKEN and not _is_allowed(module, call):
                yield Finding(
                    call,
                    f"absl has a flag named {flag} already, so this line raises DuplicateFlagError on TensorFlow 1.15. "
                    "Rename yours, here and where it is read.",
                )


def _is_allowed(module: Module, call: ast.Call) -> bool:
    is_excused = argument(call, "allow_override") or argument(call, "flag_values") or may_hide(call)
    is_tested = any("FLAGS" in module.source.code(branch.test) for branch, _ in module.branches(call))
    return bool(is_excused) or is_tested or is_guarded(module, call)
