"""What keeps the ranks of a program from running in step, or from training one model."""

from __future__ import annotations

import ast

from npumigrate.frameworks.config_sites import Family
from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.frameworks.ranks import parts_of_condition
from npumigrate.frameworks.sessions import session_sites
from npumigrate.frameworks.training import train_ops
from npumigrate.rule_api import Module, Obstacle
from npumigrate.semantics.call_graph import callees, is_conditional
from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.signatures import last_name, package_of

from .trainers import files_of

STRATEGIES = ("MirroredStrategy", "MultiWorkerMirroredStrategy", "CollectiveAllReduceStrategy")
_EAGER = "Eager execution has no graph whose gradients could be averaged"
_CLUSTER = "The program already spreads its work over a cluster"
_STRATEGY = "The program has a distribution strategy. Use --npu-strategy for it"
# By the last name of the call.
_CALLS = {
    "enable_eager_execution": _EAGER,
    "enable_v2_behavior": _EAGER,
    "ScipyOptimizerInterface": "SciPy's optimizer computes gradients that cannot be averaged",
    "SyncReplicasOptimizer": _CLUSTER,
    "ClusterSpec": _CLUSTER,
    **dict.fromkeys(STRATEGIES, _STRATEGY),
    "partial_run": "A partial run cannot be split between the ranks",
    "make_callable": "A step that is run through make_callable cannot be split between the ranks",
}
_ENVIRONMENTS = ("gym", "gymnasium", "ale_py", "pygame", "retro")
_CLOCKS = frozenset(
    ("time.time", "time.clock", "time.monotonic", "time.perf_counter", "datetime.datetime.now", "timeit.default_timer")
)
# All ranks must make these calls together.
_JOINT_CALLS = frozenset(("run", "eval", "save", "save_weights", "fit", "train_on_batch", "evaluate", "predict"))


def check_program(script: Module) -> None:
    """Raises `Obstacle`."""
    for file in (script, *script.program.imported):
        _check_environments(file)
    for file in files_of(script):
        _check_calls(file)
        _check_clocks(file)
        if file is not script:
            _check_work_on_import(file)


def _check_environments(module: Module) -> None:
    if not module.imported_packages.isdisjoint(_ENVIRONMENTS):
        alias = next(it for it in module.nodes(ast.alias) if package_of(module.import_target(it)) in _ENVIRONMENTS)
        reason = "Each rank would play other episodes, and so take another number of steps"
        raise Obstacle(alias, reason, module)


def _check_calls(module: Module) -> None:
    for name, reason in _CALLS.items():
        for call in module.calls_named(name):
            # Many scripts offer a cluster behind a flag, which a job of ranks leaves off.
            if reason == _CLUSTER and is_conditional(module, call):
                continue
            raise Obstacle(call, reason, module)
    for site in estimator_sites(module):
        if site.family in (Family.LEARN_ESTIMATOR, Family.NPU_ESTIMATOR):
            reason = f"{site.title} has a training loop of its own, which is not that of tf.estimator"
            raise Obstacle(site.call, reason, module)


def _check_work_on_import(module: Module) -> None:
    for call in (*(op.call for op in train_ops(module)), *(site.call for site in session_sites(module))):
        if module.function(call) is None and not is_main_guard(module.top_statement(call)):
            raise Obstacle(call, "This runs on import, before the ranks have started. Move it into a function", module)


def _check_clocks(module: Module) -> None:
    if not module.calls_to(_CLOCKS):
        return
    branches: list[ast.If | ast.While] = [*module.nodes(ast.If), *module.nodes(ast.While)]
    for branch in branches:
        if _reads_the_clock(module, branch.test) and _affects_other_ranks(module, branch):
            reason = "This condition reads the clock, so the ranks would take different branches. Count steps instead"
            raise Obstacle(branch.test, reason, module)


def _reads_the_clock(module: Module, test: ast.expr) -> bool:
    calls = [node for node in parts_of_condition(module, test) if isinstance(node, ast.Call)]
    return any(module.is_surely(call.func, _CLOCKS) for call in calls)


def _affects_other_ranks(module: Module, branch: ast.stmt) -> bool:
    for node in ast.walk(branch):
        if isinstance(node, ast.Break | ast.Continue | ast.Return):
            return True
        if isinstance(node, ast.Call) and (last_name(node.func) in _JOINT_CALLS or callees(module, node)):
            return True
    return False
