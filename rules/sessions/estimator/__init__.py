"""Give every Estimator an NPU config.

An Estimator opens its own sessions, with the `session_config` of its RunConfig. `npu_run_config_init(...)` adds the
NpuOptimizer to that and keeps your other settings, so it goes around the config where the Estimator receives it,
after any `.replace(...)`. Your hooks and input functions stay as they are.

That call alone would drop the session config that an Estimator uses when it is given none, and results would round
differently. Unless you pass a `session_config`, a small function, `_with_session_defaults`, keeps it.

This covers plain, canned and subclassed Estimators, those of `contrib.learn`, `model_to_estimator` and TPUEstimator,
and any other call that is given a RunConfig as `config=`. NPUEstimator, a config that has the NpuOptimizer already
and the GPU branch of a script that chooses its device are left alone.
"""

# Source: https://github.com/Ascend/tensorflow, tf_adapter/python/npu_bridge/npu_init.py

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.engine.arguments import Wrapping, wrap_argument
from npumigrate.frameworks.configs import State, identity, npu_entries
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.estimators import TITLES, EstimatorSite, Kind, estimator_sites, kind_named
from npumigrate.frameworks.run_configs import NPU_RUN_CONFIG, has_session_config, is_run_config, run_config_state
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings, Value
from npumigrate.semantics.arguments import Slot, hidden_arguments, visible_argument
from npumigrate.semantics.mentions import words_in
from npumigrate.semantics.scopes import FUNCTIONS, start_of
from npumigrate.semantics.signatures import argument, dotted, last_name

from .._configure import is_handed_on
from .session_defaults import defaults_name, with_definition

PHASE = Phase.MAIN
OPENS_SESSIONS = True
EXAMPLE = """\
import tensorflow as tf

plain = tf.estimator.Estimator(model_fn)
seeded = tf.estimator.Estimator(model_fn, config=tf.estimator.RunConfig(tf_random_seed=1))
"""

_BY_HAND = "Pass config=npu_run_config_init(...) to it."
# These refuse the core RunConfig that npu_run_config_init makes out of None.
_OWN_RUN_CONFIG = {"learn": "contrib.learn.RunConfig", "tpu": "estimator.tpu.RunConfig"}
_OTHER = Kind("core", "This call", None)


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    return with_definition(module, _findings(module))


def _findings(module: Module) -> Iterator[Finding]:
    sites = estimator_sites(module)
    others = list(_other_takers(module, sites))
    for site in sorted((*sites, *others), key=lambda site: start_of(site.call)):
        if site.kind.family != "npu" and not _is_for_another_device(module, site.call):
            yield from _configure(module, site)
    if not others:
        yield from _handed_on(module, sites)
    for call in module.calls_named("SavedModelEstimator"):
        if (module.resolve(call.func) or "").startswith("tensorflow"):
            message = "SavedModelEstimator takes no config, so it may run on the CPU. Load the model in a Session."
            yield Finding(call, message)


def _is_for_another_device(module: Module, call: ast.Call) -> bool:
    """Also the branch that names a GPU or CPU, in a file that has an NPUEstimator."""
    tests = (module.source.code(branch.test) for branch, side in module.branches(call) if side)
    names_another = any(words_in(test) & {"gpu", "cpu", "tpu"} for test in tests)
    has_own = names_another and any(site.kind.family == "npu" for site in estimator_sites(module))
    return has_own or is_for_another_device(module, call)


def _other_takers(module: Module, sites: list[EstimatorSite]) -> Iterator[EstimatorSite]:
    """Calls that we cannot see into, such as another library's Estimator, and that are given a RunConfig."""
    known = {site.call for site in sites}
    for keyword in module.nodes(ast.keyword):
        call = module.parent(keyword)
        if keyword.arg != "config" or not isinstance(call, ast.Call) or call in known:
            continue
        configs = module.values(keyword.value)
        is_given = all(is_run_config(value) or value.name == "npu_bridge.npu_run_config_init()" for value in configs)
        if is_given and not any(map(_is_transparent, module.values(call.func))):
            yield EstimatorSite(call, _OTHER)


def _is_transparent(callee: Value) -> bool:
    if callee.name:
        return callee.name.startswith(("builtins.", "npu_bridge."))
    return isinstance(callee.node, (*FUNCTIONS, ast.ClassDef, ast.Lambda))


def _configure(module: Module, site: EstimatorSite) -> Iterator[Finding]:
    call, kind = site.call, site.kind
    slot = Slot(kind.keyword, kind.position, kind.is_last)
    given = visible_argument(call, slot)
    configs = [(module, given)] if given else list(hidden_arguments(module, call, slot))
    states = {run_config_state(*config) for config in configs}
    if states == {State.NPU} or _is_configured_afterwards(module, site):
        return
    origins = module.values(given, everywhere=True) if given else ()
    if _shared_with_npu_estimator(module, origins):
        message = (
            f"{kind.title} shares its config with an NPUEstimator, but gets no NPU from it. Use NPUEstimator here."
        )
        yield Finding(call, message)
    elif not site.is_sure and not (origins and all(map(is_run_config, origins))):
        yield Finding(call, f"This call is TensorFlow's {kind.title} only on some paths. {_BY_HAND}")
    elif State.UNKNOWN in states and npu_entries(module.original):
        doubt = f"Cannot tell whether {kind.title} gets the NPU config built in this file."
        yield Finding(call, f"{doubt} If it does not, wrap its config in npu_run_config_init(...).", advice=True)
    elif fix := wrap_argument(module, call, slot, lambda fix: _wrapping(module, fix, site, given)):
        is_ignored = any(origin.name == NPU_RUN_CONFIG for origin in origins)
        message = f"{kind.title} gets its config through npu_run_config_init(), which adds the NpuOptimizer."
        message += " Only NPUEstimator reads the NPU options of an NPURunConfig." * is_ignored
        yield Finding(call, message, fix, shown=is_ignored)
    elif own_config := _own_config(module, site):
        fix = Fix(module)
        fix.insert_after(module.statement(call), [f"{fix.npu('npu_run_config_init', call)}({own_config})"])
        yield Finding(
            call, f"This subclass of {kind.title} adds the NpuOptimizer to the config that it ends up with.", fix
        )
    else:
        yield Finding(call, f"Unpacked arguments may hide the config of this {kind.title}. {_BY_HAND}")


def _own_config(module: Module, site: EstimatorSite) -> str | None:
    """In a subclass's `__init__`, where the base class keeps its RunConfig. contrib.learn reads that only once."""
    function = module.function(site.call)
    is_base_call = last_name(site.call.func) == "__init__" and isinstance(module.parent(site.call), ast.Expr)
    is_usable = function and function.args.args and is_base_call and site.kind.family != "learn"
    return f"{function.args.args[0].arg}._config" if function and is_usable else None


def _is_configured_afterwards(module: Module, site: EstimatorSite) -> bool:
    own_config = _own_config(module, site)
    return own_config is not None and any(
        module.function(call) is module.function(site.call) and own_config in map(dotted, call.args)
        for call in module.calls_named("npu_run_config_init")
    )


def _shared_with_npu_estimator(module: Module, origins: tuple[Value, ...]) -> bool:
    """NPUEstimator always adds an entry, so a config that has one would end up with two."""
    ours = {identity(origin) for origin in origins if origin.name == NPU_RUN_CONFIG}
    theirs = (argument(site.call, "config", 2) for site in estimator_sites(module) if site.kind.family == "npu")
    return bool(ours) and any(identity(value) in ours for config in theirs if config for value in module.values(config))


def _wrapping(module: Module, fix: Fix, site: EstimatorSite, given: ast.expr | None) -> Wrapping:
    helper = fix.npu("npu_run_config_init", site.call)
    own_class = _OWN_RUN_CONFIG.get(site.kind.family)
    opening, closing = f"{helper}(", ")"
    if _has_default_passes(module, site, given):
        opening, closing = f"{opening}{defaults_name(module)}(", "))"
    origins = module.values(given) if given else ()
    is_given = any(not origin.is_none for origin in origins) and (
        site.kind.family == "tpu" or all(map(is_run_config, origins))
    )
    if not own_class or is_given:
        return Wrapping(opening, closing, opening + closing)
    default = f"{_run_config_class(module, fix, site.call, own_class)}()"
    brackets = isinstance(given, ast.IfExp | ast.NamedExpr) or given is None
    return Wrapping(opening + "(" * brackets, ")" * brackets + f" or {default}{closing}", opening + default + closing)


def _has_default_passes(module: Module, site: EstimatorSite, given: ast.expr | None) -> bool:
    """Whether the Estimator may fall back on its own session config, which differs from TensorFlow's."""
    if site.kind.family == "learn":
        return False
    if given and site.kind is _OTHER and any(".learn." in name for name in module.names(given)):
        return False
    return given is None or not has_session_config(module, given)


def _run_config_class(module: Module, fix: Fix, call: ast.Call, path: str) -> str:
    """`learn.RunConfig` beside `learn.Estimator`. `compat.v1` has no contrib, so `tf` will not always do."""
    package, _, name = f"tensorflow.{path}".rpartition(".")
    if isinstance(call.func, ast.Attribute) and module.resolve(call.func.value) == package:
        return f"{module.source.code(call.func.value)}.{name}"
    if ".contrib." in package:
        return fix.member(package, name, call)
    return f"{fix.tensorflow(call)}.{path}"


def _handed_on(module: Module, sites: list[EstimatorSite]) -> Iterator[Finding]:
    """Classes that are called elsewhere, as in `{"dnn": tf.estimator.DNNClassifier}`."""
    traced = {value.node for site in sites for value in module.values(site.call.func)}
    nodes: list[ast.expr] = [*module.nodes(ast.Attribute), *module.nodes(ast.Name)]
    for node in nodes:
        if last_name(node) in TITLES and node not in traced and is_handed_on(module, node):
            kind = kind_named(module.resolve(node) or "")
            if kind and kind.family != "npu":
                advice = "Make that call pass config=npu_run_config_init(...)."
                yield Finding(node, f"{kind.title} is handed on here and called elsewhere. {advice}")
