"""The calls of npu_bridge's helpers that add the NpuOptimizer to a config."""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import NamedTuple

from npumigrate.frameworks.npu_names import CONFIG_HELPER, RUN_CONFIG_HELPER, SESSION_HELPERS
from npumigrate.semantics.arguments import Slot
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import argument

# Where each helper takes its config.
HELPER_SLOTS = {
    CONFIG_HELPER: Slot("config_proto", 0),
    RUN_CONFIG_HELPER: Slot("run_config", 0),
    **dict.fromkeys(sorted(SESSION_HELPERS), Slot("config", 0)),
}


class HelperCall(NamedTuple):
    call: ast.Call
    helper: str  # its canonical name
    given: ast.expr | None  # the config, if it is a plain argument
    # The call is a statement or the value of an assignment, so later uses of `given` see the change.
    is_statement: bool


def helper_calls(module: Module, helpers: Collection[str]) -> list[HelperCall]:
    """Returns the calls of some of the helpers in `HELPER_SLOTS`."""
    found = []
    for helper, slot in HELPER_SLOTS.items():
        if helper in helpers:
            for call in module.calls_to({helper}):
                given = argument(call, slot.keyword, slot.position)
                is_statement = isinstance(module.parent(call), ast.Expr | ast.Assign)
                found.append(HelperCall(call, helper, given, is_statement))
    return found


def changed_in_place(module: Module, helper: str) -> list[tuple[ast.Call, ast.expr]]:
    """Returns each call and config of statements such as `npu_config_proto(config)`."""
    return [(item.call, item.given) for item in helper_calls(module, {helper}) if item.given and item.is_statement]
