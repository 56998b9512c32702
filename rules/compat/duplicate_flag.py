"""Report a command-line flag whose name absl has taken.

On TensorFlow 1.15, `tf.flags` is absl's, and absl defines `log_dir`, `verbosity` and others when TensorFlow is
imported. Defining one again raises DuplicateFlagError before training starts. A new name would change the script's
command line, so the choice is yours.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.options import constant
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, last_name, may_hide

from ._conditions import is_guarded, terms_of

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
    "tensorflow.flags",
    "tensorflow.app.flags",
    "tensorflow.python.platform.flags",
    "absl.flags",
    "absl.app.flags",
)
_FLAG_TYPES = (
    "alias", "bool", "boolean", "enum", "enum_class", "float", "integer", "list", "multi", "multi_enum",
    "multi_enum_class", "multi_float", "multi_integer", "multi_string", "spaceseplist", "string",
)  # fmt: skip
_DEFINERS = frozenset(f"{home}.DEFINE_{flag_type}" for home in _HOMES for flag_type in _FLAG_TYPES)
_REMEDIES = ("delattr", "__delattr__", "remove_flag_values", "DuplicateFlagError")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for call in module.possible_calls_to(_DEFINERS):
        given = argument(call, "name", 0) or argument(call, "flag_name")
        flag = constant(module, given) if given else None
        if flag in TAKEN and not _avoids_the_clash(module, call) and not _removes_flags(module):
            yield Finding(
                call,
                f"absl has a flag named {flag} already, so this line raises DuplicateFlagError on TensorFlow 1.15. "
                "Rename yours, here and where it is read.",
            )


def _avoids_the_clash(module: Module, call: ast.Call) -> bool:
    """Whether the call may replace absl's flag, or stands under a test such as `if "log_dir" not in FLAGS`."""
    if argument(call, "allow_override") or argument(call, "flag_values") or may_hide(call):
        return True
    return any("FLAGS" in terms_of(branch.test) for branch, _ in module.branches(call)) or is_guarded(module, call)


def _removes_flags(module: Module) -> bool:
    """Whether the file deals with the clash itself, as in `del FLAGS.log_dir`."""
    for statement in module.nodes(ast.Delete):
        if any(last_name(node) == "FLAGS" for node in ast.walk(statement)):
            return True
    return any(reads_of(module, word) for word in _REMEDIES)
