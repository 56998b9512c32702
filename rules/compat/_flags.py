"""Finds the flags that a program defines with tf.flags or absl."""

from __future__ import annotations

import ast

from npumigrate.frameworks.configs.options import constant
from npumigrate.rule_api import Module, per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument

# The flags that exist once TensorFlow is imported.
TAKEN = frozenset(
    """
    alsologtostderr log_dir logtostderr only_check_args pdb_post_mortem profile_file run_with_pdb run_with_profiling
    showprefixforinfo stderrthreshold test_random_seed test_srcdir test_tmpdir use_cprofile_for_profiling v verbosity
    """.split()  # noqa: SIM905
)
TENSORFLOW_HOMES = ("tensorflow.flags", "tensorflow.app.flags", "tensorflow.python.platform.flags")
HOMES = (*TENSORFLOW_HOMES, "absl.flags", "absl.app.flags")
TENSORFLOW_FLAGS = frozenset(f"{home}.FLAGS" for home in TENSORFLOW_HOMES)


def flag_name(module: Module, call: ast.Call) -> str | None:
    given = argument(call, "name", 0) or argument(call, "flag_name")
    name = constant(module, given) if given else None
    return name if isinstance(name, str) else None


@per_module
def defined_flags(module: Module) -> set[str | None]:
    """The names that a file gives to any DEFINE function. None stands for names that cannot be read."""
    names: set[str | None] = set()
    for word in module.reads_by_word:
        if not word.startswith("DEFINE"):
            continue
        for read in reads_of(module, word):
            function = module.function(read)
            # The allow_flag() of an earlier run says nothing about the flags that other files assign.
            if function and function.name.startswith("allow_flag"):
                continue
            # The second form is with_any_default(DEFINE_integer)(...).
            call = module.call_of(read) or module.call_of(module.parent(read))
            names.add(flag_name(module, call) if call else None)
    return names
