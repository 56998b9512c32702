"""Let a script define a command-line flag whose name absl has taken.

On TensorFlow 1.15, `tf.flags` is absl's, and absl defines `log_dir`, `verbosity` and others when TensorFlow is
imported. Defining one again raises DuplicateFlagError. With `allow_override=True` the script's flag replaces absl's,
and the command line stays the same. A name that absl would still act on, such as `profile_file`, is reported.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Snippet
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, last_name, may_hide

from ._conditions import is_guarded, terms_of
from ._flags import HOMES, TAKEN, flag_name

PHASE = Phase.NORMALISE
EXAMPLE = """\
import tensorflow as tf

tf.flags.DEFINE_string("log_dir", "logs", "Where summaries go.")
"""

_FLAG_TYPES = (
    "alias", "bool", "boolean", "enum", "enum_class", "float", "integer", "list", "multi", "multi_enum",
    "multi_enum_class", "multi_float", "multi_integer", "multi_string", "spaceseplist", "string",
)  # fmt: skip
_DEFINERS = frozenset(f"{home}.DEFINE_{flag_type}" for home in HOMES for flag_type in _FLAG_TYPES)
# absl reads these by name, and would take the script's value as an order to itself.
_ACTED_ON = frozenset(
    ("only_check_args", "pdb_post_mortem", "profile_file", "run_with_pdb", "run_with_profiling", "stderrthreshold")
)
_REMEDIES = ("delattr", "__delattr__", "remove_flag_values", "DuplicateFlagError")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for call in module.possible_calls_to(_DEFINERS):
        flag = flag_name(module, call)
        if flag not in TAKEN or _avoids_the_clash(module, call) or _removes_flags(module):
            continue
        problem = f"absl has a flag named {flag} already, so this line raises DuplicateFlagError on TensorFlow 1.15."
        if _can_override(module, call, flag):
            yield Finding(call, f"{problem} Yours now replaces it.", _overriding(module, call, flag))
        else:
            yield Finding(call, f"{problem} Rename yours, here and where it is read.")


def _can_override(module: Module, call: ast.Call, flag: str) -> bool:
    if flag in _ACTED_ON or last_name(call.func) == "DEFINE_alias" or not module.is_surely(call.func, _DEFINERS):
        return False
    # absl's logging keeps its level in this flag.
    return flag != "verbosity" or not any(
        file.calls_to({"absl.logging.set_verbosity", "absl.logging.get_verbosity"}) for file in module.program.files
    )


def _overriding(module: Module, call: ast.Call, flag: str) -> Fix:
    fix = Fix(module).add_argument(call, "allow_override", "True")
    if flag == "verbosity":
        detach = fix.define(Snippet("old_flags", "detach_verbosity_flag"), call)
        fix.insert_after(module.statement(call), [f"{detach}()"])
    return fix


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
