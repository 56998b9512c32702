"""Chooses the members of `Hccl`, the class that replaces Horovod's module where a project passes that around."""

from __future__ import annotations

import ast

from npumigrate.frameworks.horovod import (
    TENSORFLOW,
    HorovodUse,
    bound_target,
    horovod_imports,
    own_uses,
    passed_uses,
    split,
)
from npumigrate.rule_api import Module, Obstacle, Snippet

from .api import IDLE_STATEMENTS, KNOWN_ATTRIBUTES, UNNEEDED, adasum_flag, arguments_of, members_of
from .calls import member_of

# These are always written, since not every use of a value can be traced.
_USUAL = (
    "init",
    "rank",
    "size",
    "local_rank",
    "local_size",
    "DistributedOptimizer",
    "allreduce",
    "BroadcastGlobalVariablesHook",
    "callbacks.BroadcastGlobalVariablesCallback",
)
# These methods of the class accept Horovod's other keywords, and ignore them.
_TAKE_UNNEEDED_KEYWORDS = ("init", "DistributedOptimizer", "_allreduce", "allreduce", "allgather", "broadcast")


def handle_class(module: Module, flavour: str, job: list[Module]) -> Snippet:
    """Returns the class for a file, with what any file of the job reads from it. Raises `Obstacle`."""
    members = set(_USUAL)
    for alias in horovod_imports(module):
        imported = split(bound_target(module, alias))
        if imported.flavour == flavour:
            members.update(name for name in members_of(flavour) if imported.member in (name, name.partition(".")[0]))
        elif alias in own_uses(module).indirect:
            raise Obstacle(alias, "This file passes Horovod's modules for two frameworks as values")
    for other in job:
        for use in passed_uses(other, module, KNOWN_ATTRIBUTES):
            _check_use(other, use, flavour)
            members.add(use.member)
    file = "hccl_tensorflow_handle" if flavour == TENSORFLOW else "hccl_keras_handle"
    return Snippet(file, "Hccl", members=frozenset(members))


def _check_use(module: Module, use: HorovodUse, flavour: str) -> None:
    """Raises `Obstacle` unless a use works on the class as it is written."""
    call = module.call_of(use.node)
    if use.member in IDLE_STATEMENTS and call and isinstance(module.parent(call), ast.Expr):
        return
    member = member_of(module, use, flavour)
    if call is None:
        return
    for parameter, value in arguments_of(module, call, use.member, member).items():
        is_ignored = use.member in _TAKE_UNNEEDED_KEYWORDS and value not in call.args
        if adasum_flag(value) or (parameter in UNNEEDED and not is_ignored):
            reason = f"The `{parameter}` of Horovod's {use.member} has to be taken out by hand here"
            raise Obstacle(value, reason, module)
