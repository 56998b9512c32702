"""Turns one use of a Horovod name into its HCCL form."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.horovod import TENSORFLOW, HorovodUse
from npumigrate.rule_api import Fix, Module
from npumigrate.semantics.scopes import end_of, start_of
from npumigrate.semantics.signatures import dotted

from .._hccl_helpers import Helpers
from .api import GPU_LIBRARY_TESTS, UNNEEDED, Member, Unconvertible, adasum_switch, arguments_of, members_of

# The others are called differently from their HCCL forms.
_PASSED_AS_THEY_ARE = ("init", "is_initialized", "rank", "size", "local_rank", "local_size", "load_model")
# Like Horovod's, these raise ValueError before initialisation. npu_bridge's cached ones raise NameError.
_ASKED_OF_HCCL = {"rank": "$get_rank_id", "size": "$get_rank_size", "local_rank": "$get_local_rank_id"}


def call_of(module: Module, use: HorovodUse) -> ast.Call | None:
    outer = module.parent(use.node)
    return outer if isinstance(outer, ast.Call) and outer.func is use.node else None


def member_of(use: HorovodUse, flavour: str | None) -> Member:
    member = members_of(flavour).get(use.member)
    if member is None or not isinstance(getattr(use.node, "ctx", None), ast.Load):
        raise Unconvertible(use.node, f"Horovod's {use.member.removeprefix('horovod.')} has no HCCL counterpart here")
    return member


def dropped_arguments(module: Module, use: HorovodUse) -> Iterator[ast.expr]:
    call, member = call_of(module, use), members_of(use.flavour).get(use.member)
    if call and member:
        for parameter, value in arguments_of(module, call, use.member, member).items():
            if _is_dropped(use, parameter, value):
                yield value


def _is_dropped(use: HorovodUse, parameter: str, value: ast.expr) -> bool:
    if parameter in UNNEEDED or (parameter == "op" and use.member == "DistributedOptimizer"):
        return True
    defaults = {"average": (None, True), "op": (None,), "sparse_as_dense": (None, False)}.get(parameter, ())
    return isinstance(value, ast.Constant) and value.value in defaults


def convert(module: Module, use: HorovodUse, fix: Fix, helpers: Helpers) -> None:
    call = call_of(module, use)
    if call and use.member in GPU_LIBRARY_TESTS:
        fix.replace(call, "False")
        return
    member = member_of(use, use.flavour)
    if call is None:
        if member.parameters is not None and use.member not in _PASSED_AS_THEY_ARE:
            raise Unconvertible(use.node, f"Horovod's {use.member} is handed on or extended here, not called")
        fix.replace(use.node, helpers.spell(member.code, use.node))
        return
    given = _drop_arguments(module, use, call, member, fix)
    code = member.code
    if use.member == "DistributedOptimizer":
        code = _optimizer(module, use, call, given, fix, helpers) or code
    elif use.member in _ASKED_OF_HCCL and _expects_value_error(module, call):
        code = _ASKED_OF_HCCL[use.member]
    elif use.member == "allreduce":
        _reduction(call, given, fix)
    elif use.member == "_allreduce":
        fix.add_argument(call, "reduction", '"sum"')
    elif use.flavour == TENSORFLOW and use.member == "allgather":
        fix.add_argument(call, "rank_size", helpers.spell("$get_npu_rank_size()", call))
    elif use.flavour == TENSORFLOW and use.member == "broadcast" and "tensor" in given:
        fix.wrap(given["tensor"], "[", "]").wrap(call, "", "[0]")
    fix.replace(use.node, helpers.spell(code, use.node))


def _expects_value_error(module: Module, call: ast.Call) -> bool:
    handlers = (handler for outer in module.ancestors(call) for handler in getattr(outer, "handlers", ()))
    return any(handler.type and "ValueError" in module.source.code(handler.type) for handler in handlers)


def _drop_arguments(module: Module, use: HorovodUse, call: ast.Call, member: Member, fix: Fix) -> dict[str, ast.expr]:
    kept = {}
    for parameter, value in arguments_of(module, call, use.member, member).items():
        if _is_dropped(use, parameter, value):
            fix.remove_argument(call, value)
        else:
            kept[parameter] = value
        if switch := adasum_switch(value):
            fix.insert_before(module.statement(call), [f"if {switch}:", '    raise ValueError("HCCL has no Adasum")'])
    return kept


def _reduction(call: ast.Call, given: dict[str, ast.expr], fix: Fix) -> None:
    if "tensor" in given and given["tensor"] not in call.args:
        fix.name_argument(call, given["tensor"], "values")
    if "op" in given and "average" in given:
        raise Unconvertible(call, "Horovod's allreduce is given both `average` and `op`")
    if "op" in given:
        fix.name_argument(call, given["op"], "reduction")
    elif average := given.get("average"):
        fix.name_argument(call, average, "reduction")
        if isinstance(average, ast.Constant):
            fix.replace(average, '"sum"')
        else:
            needs_brackets = isinstance(average, ast.IfExp | ast.NamedExpr)
            fix.wrap(average, '"mean" if ' + "(" * needs_brackets, ")" * needs_brackets + ' else "sum"')


def _optimizer(
    module: Module, use: HorovodUse, call: ast.Call, given: dict[str, ast.expr], fix: Fix, helpers: Helpers
) -> str | None:
    """Returns the callee, where that is not the usual one."""
    plain = given.get("optimizer")
    # npu_bridge's function changes the optimizer itself. Its class, like Horovod, leaves that as it was.
    is_kept = plain is not None and use.flavour == TENSORFLOW and _is_read_later(module, call, plain)
    wrapper = "$NPUDistributedOptimizer" if is_kept else "$npu_distributed_optimizer_wrapper"
    dense = given.get("sparse_as_dense")
    if dense is None:
        return wrapper
    if isinstance(dense, ast.Constant):
        fix.remove_argument(call, dense)
    else:
        fix.name_argument(call, dense, "wanted")
    fix.wrap(call, helpers.spell(f"{wrapper}(", call), ")")
    return "$dense_gradients"


def _is_read_later(module: Module, call: ast.Call, optimizer: ast.expr) -> bool:
    """Whether a tf.train optimizer goes on computing gradients under its own name."""
    statement = module.statement(call)
    name = dotted(optimizer)
    if name is None or name in map(dotted, getattr(statement, "targets", ())):
        return False
    uses = (use for method in ("compute_gradients", "minimize") for use in module.calls_named(method))
    return not any(".keras." in origin for origin in module.names(optimizer)) and any(
        isinstance(use.func, ast.Attribute)
        and dotted(use.func.value) == name
        and start_of(use) > end_of(call)
        and module.function(use) is module.function(call)
        for use in uses
    )
