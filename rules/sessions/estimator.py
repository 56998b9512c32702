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

from npumigrate.frameworks.config_sites import ConfigSite, Family
from npumigrate.frameworks.configs.entries import npu_entries
from npumigrate.frameworks.configs.origins import ConfigId, config_id, is_made_by
from npumigrate.frameworks.configs.state import ConfigState
from npumigrate.frameworks.devices import condition_words
from npumigrate.frameworks.estimators import ESTIMATOR_TITLES, estimator_named, estimator_sites
from npumigrate.frameworks.npu_names import NPU_RUN_CONFIG, RUN_CONFIG_HELPER
from npumigrate.frameworks.run_configs import has_session_config, is_run_config, run_config_state
from npumigrate.rule_api import (
    Finding,
    Fix,
    Module,
    Phase,
    Settings,
    Snippet,
    Value,
    Wrapping,
    per_module,
    wrap_argument,
)
from npumigrate.semantics.arguments import Slot
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.scopes import FUNCTIONS, start_of
from npumigrate.semantics.signatures import dotted, last_name

from ._configure import is_passed_as_value

PHASE = Phase.MAIN
OPENS_SESSIONS = True
SKIPS_OTHER_DEVICES = True
EXAMPLE = """\
import tensorflow as tf

plain = tf.estimator.Estimator(model_fn)
seeded = tf.estimator.Estimator(model_fn, config=tf.estimator.RunConfig(tf_random_seed=1))
"""

_BY_HAND = "Pass config=npu_run_config_init(...) to it."
_SESSION_DEFAULTS = Snippet("estimator", "_with_session_defaults")
# These Estimators refuse the core RunConfig that npu_run_config_init makes out of None.
_OWN_RUN_CONFIG = {Family.LEARN_ESTIMATOR: "contrib.learn.RunConfig", Family.TPU_ESTIMATOR: "estimator.tpu.RunConfig"}
# The title of a call that is only known to take a RunConfig.
_UNKNOWN_CALL = "This call"


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    unknown_calls = _unknown_calls_with_run_config(module)
    for site in sorted((*estimator_sites(module), *unknown_calls), key=lambda site: start_of(site.call)):
        if site.family is not Family.NPU_ESTIMATOR and not _is_alternative_to_npu_estimator(module, site.call):
            yield from _configure(module, site)
    if not unknown_calls:
        yield from _uncalled_references(module)
    for call in module.calls_named("SavedModelEstimator"):
        if (module.resolve(call.func) or "").startswith("tensorflow"):
            message = "SavedModelEstimator takes no config, so it may run on the CPU. Load the model in a Session."
            yield Finding(call, message)


@per_module
def _npu_estimators(module: Module) -> list[ConfigSite]:
    return [site for site in estimator_sites(module) if site.family is Family.NPU_ESTIMATOR]


def _is_alternative_to_npu_estimator(module: Module, call: ast.Call) -> bool:
    """Returns True for a call under `if use_gpu:`, in a file that also has an NPUEstimator."""
    if not _npu_estimators(module):
        return False
    tests = [branch.test for branch, is_true_side in module.branches(call) if is_true_side]
    return any(condition_words(test) & {"gpu", "cpu", "tpu"} for test in tests)


def _unknown_calls_with_run_config(module: Module) -> list[ConfigSite]:
    """Returns the calls that get a RunConfig and whose code we cannot see, such as another library's Estimator."""
    known = {site.call for site in estimator_sites(module)}
    sites = []
    for keyword in module.nodes(ast.keyword):
        if keyword.arg != "config":
            continue
        call = module.parent(keyword)
        if not isinstance(call, ast.Call) or call in known:
            continue
        configs = module.values(keyword.value)
        gets_run_config = all(is_run_config(value) or is_made_by(value, RUN_CONFIG_HELPER) for value in configs)
        if gets_run_config and not any(map(_is_known_code, module.values(call.func))):
            sites.append(ConfigSite(module, call, Family.ESTIMATOR, _UNKNOWN_CALL, Slot("config")))
    return sites


def _is_known_code(callee: Value) -> bool:
    if callee.name:
        return callee.name.startswith(("builtins.", "npu_bridge."))
    return isinstance(callee.node, (*FUNCTIONS, ast.ClassDef, ast.Lambda))


def _configure(module: Module, site: ConfigSite) -> Iterator[Finding]:
    call, title = site.call, site.title
    states = {run_config_state(config.module, config.node) for config in site.configs}
    if states == {ConfigState.NPU} or _is_configured_afterwards(module, site):
        return
    origins = module.values(site.given, everywhere=True) if site.given else ()
    npu_run_configs = {config_id(origin) for origin in origins if is_made_by(origin, NPU_RUN_CONFIG)}
    # NPUEstimator always adds an entry, so a shared config that got one here would end up with two.
    if npu_run_configs & _configs_of_npu_estimators(module):
        message = f"{title} shares its config with an NPUEstimator, but gets no NPU from it. Use NPUEstimator here."
        yield Finding(call, message)
    elif not site.is_sure and not (origins and all(map(is_run_config, origins))):
        yield Finding(call, f"This call is TensorFlow's {title} only on some paths. {_BY_HAND}")
    elif ConfigState.UNKNOWN in states and npu_entries(module.original):
        doubt = f"Cannot tell whether {title} gets the NPU config built in this file."
        yield Finding(call, f"{doubt} If it does not, wrap its config in npu_run_config_init(...).", advice=True)
    elif fix := _through_helper(module, site):
        message = f"{title} gets its config through npu_run_config_init(), which adds the NpuOptimizer."
        if npu_run_configs:
            message += " Only NPUEstimator reads the NPU options of an NPURunConfig."
        yield Finding(call, message, fix, shown=bool(npu_run_configs))
    elif stored_config := _stored_config(module, site):
        fix = Fix(module)
        fix.insert_after(module.statement(call), [f"{fix.npu('npu_run_config_init', call)}({stored_config})"])
        yield Finding(call, f"This subclass of {title} adds the NpuOptimizer to the config that it ends up with.", fix)
    else:
        yield Finding(call, f"Unpacked arguments may hide the config of this {title}. {_BY_HAND}")


@per_module
def _configs_of_npu_estimators(module: Module) -> set[ConfigId]:
    configs = [site.given for site in _npu_estimators(module) if site.given]
    return {config_id(origin) for config in configs for origin in module.values(config)}


def _stored_config(module: Module, site: ConfigSite) -> str | None:
    """Returns `self._config` for a `super().__init__(...)` statement, which stores the RunConfig there."""
    # contrib.learn reads its session config only once, in `__init__`.
    if site.family is Family.LEARN_ESTIMATOR:
        return None
    function = module.function(site.call)
    is_base_call = last_name(site.call.func) == "__init__" and isinstance(module.parent(site.call), ast.Expr)
    if is_base_call and function and function.args.args:
        return f"{function.args.args[0].arg}._config"
    return None


def _is_configured_afterwards(module: Module, site: ConfigSite) -> bool:
    """Returns True if a subclass's `__init__` also has `npu_run_config_init(self._config)`."""
    stored_config = _stored_config(module, site)
    return stored_config is not None and any(
        module.function(call) is module.function(site.call) and stored_config in map(dotted, call.args)
        for call in module.calls_named("npu_run_config_init")
    )


def _through_helper(module: Module, site: ConfigSite) -> Fix | None:
    fix = Fix(module)
    opening, closing = f"{fix.npu('npu_run_config_init', site.call)}(", ")"
    if _may_use_default_session_config(module, site):
        opening, closing = f"{opening}{fix.define(_SESSION_DEFAULTS, site.call)}(", "))"
    if site.family in _OWN_RUN_CONFIG and not _surely_gets_run_config(module, site):
        default = f"{_run_config_class(module, fix, site)}()"
        wrapping = Wrapping(opening, f" or {default}{closing}", opening + default + closing)
    else:
        wrapping = Wrapping(opening, closing, opening + closing)
    return wrap_argument(fix, site.call, site.slot, wrapping)


def _may_use_default_session_config(module: Module, site: ConfigSite) -> bool:
    """Returns whether the Estimator may fall back on its own session config, which differs from TensorFlow's."""
    if site.family is Family.LEARN_ESTIMATOR:
        return False
    if site.given is None:
        return True
    if site.title == _UNKNOWN_CALL and any(".learn." in name for name in module.names(site.given)):
        return False
    return not has_session_config(module, site.given)


def _surely_gets_run_config(module: Module, site: ConfigSite) -> bool:
    origins = module.values(site.given) if site.given else ()
    if all(origin.is_none for origin in origins):
        return False
    # TPUEstimator refuses None, so whatever it is given must be a RunConfig.
    return site.family is Family.TPU_ESTIMATOR or all(map(is_run_config, origins))


def _run_config_class(module: Module, fix: Fix, site: ConfigSite) -> str:
    """Returns the spelling of an Estimator's own RunConfig class: `learn.RunConfig` for `learn.Estimator`."""
    call, path = site.call, _OWN_RUN_CONFIG[site.family]
    package, _, name = f"tensorflow.{path}".rpartition(".")
    if isinstance(call.func, ast.Attribute) and module.resolve(call.func.value) == package:
        return f"{module.source.code(call.func.value)}.{name}"
    # The file's `tf` may be `compat.v1`, which has no contrib.
    if ".contrib." in package:
        return fix.member(package, name, call)
    return f"{fix.tensorflow(call)}.{path}"


def _uncalled_references(module: Module) -> Iterator[Finding]:
    """Reports an Estimator class that is passed as a value, as in `{"dnn": tf.estimator.DNNClassifier}`."""
    traced = {value.node for site in estimator_sites(module) for value in module.values(site.call.func)}
    for title in sorted(ESTIMATOR_TITLES):
        for node in reads_of(module, title):
            if node in traced or not is_passed_as_value(module, node):
                continue
            receiver = estimator_named(module.resolve(node) or "")
            if receiver and receiver.family is not Family.NPU_ESTIMATOR:
                remedy = "Make that call pass config=npu_run_config_init(...)."
                yield Finding(node, f"{receiver.title} is passed as a value here, and called elsewhere. {remedy}")
