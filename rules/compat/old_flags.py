"""Convert uses of `tf.flags` from before TensorFlow 1.5, when it became absl's.

That covers `FLAGS._parse_flags()`, the dictionary `FLAGS.__flags`, a default of the wrong type, and assigning a flag
that no file of the program defines. The script sees the values that it saw before. Code that reads `__flags` as
absl's `Flag` objects is left alone.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.options import constant
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Snippet
from npumigrate.semantics.mentions import reads_of, words_in
from npumigrate.semantics.signatures import last_name

from ._conditions import is_guarded
from ._flag_defaults import wrong_defaults
from ._flag_internals import is_flags, private_uses
from ._flags import TAKEN, defined_flags

# After duplicate-flag, which must still see plain DEFINE calls.
PHASE = Phase.REPAIR
EXAMPLE = """\
import tensorflow as tf

tf.flags.DEFINE_integer("steps", 1e5, "How long to train.")
FLAGS = tf.flags.FLAGS
FLAGS._parse_flags()
"""

# In a file that never says FLAGS, only objects with such names are traced, which keeps the rule fast.
_SETTINGS_WORDS = frozenset(
    ("flags", "config", "conf", "cfg", "args", "opt", "opts", "options", "params", "hparams", "settings")
)
# These define flags of their own, which a script may assign.
_PACKAGES_WITH_FLAGS = frozenset(("official", "tensor2tensor", "object_detection", "lingvo", "magenta", "dopamine"))
_ALLOW_FLAG = Snippet("old_flags", "allow_flag")


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    for finding in (*private_uses(module), *wrong_defaults(module), *_undefined_flags(module)):
        if isinstance(finding.at, ast.AST) and not is_guarded(module, finding.at):
            yield finding


def _undefined_flags(module: Module) -> Iterator[Finding]:
    for node, name in _assigned_flags(module):
        if name in TAKEN or name in defined_flags(module) or not _is_undefined(module, name):
            continue
        statement = module.statement(node)
        fix = Fix(module)
        allow = fix.define(_ALLOW_FLAG, node)
        if not _is_allowed_above(module, statement, allow, name):
            fix.insert_before(statement, [f"{allow}({module.source.literal(name)})"])
            yield Finding(node, f"Since TensorFlow 1.5, the flag {name} must be defined before it is assigned.", fix)


def _assigned_flags(module: Module) -> Iterator[tuple[ast.expr, str]]:
    """Yields `FLAGS.name = ...` and `setattr(FLAGS, "name", ...)`, each with the name."""
    stores: list[tuple[ast.expr, ast.expr, object]] = []
    for name, by_owner in module.attribute_stores.items():
        stores += [(node, node.value, name) for nodes in by_owner.values() for node in nodes]
    for call in module.calls_named("setattr"):
        if len(call.args) == 3 and isinstance(call.args[1], ast.Constant):
            stores.append((call, call.args[0], constant(module, call.args[1])))
    names_flags = bool(reads_of(module, "FLAGS"))
    for node, owner, flag in stores:
        word = last_name(owner) or ""
        if word == "self" or not isinstance(flag, str) or flag.startswith("__"):
            continue
        if (names_flags or words_in(word) & _SETTINGS_WORDS) and is_flags(module, owner):
            yield node, flag


def _is_undefined(module: Module, name: str) -> bool:
    """Whether the program defines its flags in the user's files, and this one is not among them."""
    files = module.program.files
    if any(file.imported_packages & _PACKAGES_WITH_FLAGS for file in files):
        return False
    defined = {flag for file in files for flag in defined_flags(file)}
    return bool(defined) and name not in defined and None not in defined


def _is_allowed_above(module: Module, statement: ast.stmt, allow: str, name: str) -> bool:
    block = module.block_of(statement)
    for call in module.calls_named(allow):
        earlier = module.statement(call)
        is_above = earlier in block and block.index(earlier) < block.index(statement)
        if is_above and call.args and constant(module, call.args[0]) == name:
            return True
    return False
