"""The function that keeps an Estimator's default session config, which npu_run_config_init would replace."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from npumigrate.engine import placement
from npumigrate.engine.definitions import define_function
from npumigrate.engine.edits import Unfixable
from npumigrate.engine.suppression import is_suppressed
from npumigrate.rule_api import Finding, Fix, Module

_NAME = "_with_session_defaults"
_CODE = '''\
def {name}(run_config=None):
    """Keep the one Grappler pass that an Estimator makes by default: a second one changes the rounding."""
{load}    run_config = run_config or {tf}.estimator.RunConfig()
    if run_config.session_config is None:
        run_config = run_config.replace(session_config={tf}.ConfigProto())
        rewrites = run_config.session_config.graph_options.rewrite_options
        rewrites.meta_optimizer_iterations = rewrites.ONE
    return run_config
'''


def defaults_name(module: Module) -> str:
    is_taken = any(not isinstance(item.node, ast.FunctionDef) for item in module.index.top.bindings.get(_NAME, ()))
    return f"{_NAME}_" if is_taken else _NAME


def with_definition(module: Module, findings: Iterable[Finding]) -> Iterator[Finding]:
    """The first fix that is made and calls the function also defines it, unless the file has it above that place."""
    name = defaults_name(module)
    defined = module.index.top.bindings.get(name)
    is_due = True
    for finding in findings:
        if is_due and finding.fix and isinstance(finding.at, ast.Call) and _calls(module, finding, finding.fix, name):
            is_due = False
            if not defined or not (module.function(finding.at) or defined[0].position[0] < finding.line):
                _define(module, finding.fix, finding.at, name)
        yield finding


def _calls(module: Module, finding: Finding, fix: Fix, name: str) -> bool:
    try:
        return not is_suppressed(module, "estimator", finding.at) and any(name in edit.text for edit in fix.edits())
    except Unfixable:
        return False


def _define(module: Module, fix: Fix, use: ast.Call, name: str) -> None:
    def lines(at: ast.AST) -> list[str]:
        # A file that loads TensorFlow late goes on doing so.
        is_lazy = placement.place_for_tensorflow(module, use) != placement.top_place(module)
        tf, load = ("tf", "    import tensorflow as tf\n") if is_lazy else (fix.tensorflow(at), "")
        return _CODE.format(name=name, tf=tf, load=load).splitlines()

    define_function(module, fix, use, lines)
