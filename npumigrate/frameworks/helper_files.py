"""The helper files that --shared-helpers writes beside scripts. The analysis treats them as installed libraries."""

from __future__ import annotations

import ast
from typing import NamedTuple

from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.signatures import package_of


class Helper(NamedTuple):
    snippet: str  # the module in rules/snippets that it is made from
    rule: str  # findings about the file are reported under this rule
    needs: tuple[str, ...] = ()  # the helpers that it imports
    uses_tf_keras: bool = False


STAGING_HELPER = "npumigrate_obs"
# No script imports this one. `npumigrate launcher` writes it.
LAUNCHER = "npumigrate_launch"
HELPERS = {
    LAUNCHER: Helper("launch", "distribute"),
    STAGING_HELPER: Helper("obs", "obs-staging"),
    "npumigrate_estimator": Helper("estimator", "estimator"),
    "npumigrate_loss_scale": Helper("loss_scale", "loss-scale"),
    "npumigrate_distribute": Helper("distribute", "distribute"),
    "npumigrate_device_loop": Helper("device_loop", "device-loop"),
    "npumigrate_dropout": Helper("dropout", "npu-dropout"),
    "npumigrate_hccl": Helper("hccl", "horovod"),
    "npumigrate_hccl_keras": Helper("hccl_keras", "horovod", ("npumigrate_hccl",)),
    "npumigrate_hccl_tf_keras": Helper("hccl_keras", "horovod", ("npumigrate_hccl",), uses_tf_keras=True),
}
TENSORFLOW_HELPERS = frozenset(HELPERS) - {STAGING_HELPER, LAUNCHER}
# These pass their `config` to init_resource().
HCCL_STARTERS = frozenset(("npumigrate_hccl.init_hccl", "npumigrate_hccl.hccl_strategy"))


@per_module
def helper_imports(module: Module) -> dict[str, list[ast.alias]]:
    """A file's imports of helpers, by the helper's name."""
    found: dict[str, list[ast.alias]] = {}
    if not module.imported_packages.isdisjoint(HELPERS):
        for alias in module.nodes(ast.alias):
            name = package_of(module.import_target(alias))
            if name in HELPERS:
                found.setdefault(name, []).append(alias)
    return found
