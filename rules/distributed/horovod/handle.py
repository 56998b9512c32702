"""The class that stands in Horovod's place where a project hands the module around, as in `build(model, hvd=hvd)`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.horovod import TENSORFLOW, HorovodUse
from npumigrate.rule_api import Module

from .api import IDLE_STATEMENTS, UNNEEDED, Unconvertible, adasum_switch, arguments_of, members_of
from .calls import call_of, member_of

# Always there, since not every use of a value can be traced.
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
_FUNCTIONS = {
    "init": ("comm=None", "$init_hccl()"),
    "DistributedOptimizer": (
        "optimizer, sparse_as_dense=False, **unneeded",
        "return $npu_distributed_optimizer_wrapper($dense_gradients(optimizer, sparse_as_dense))",
    ),
    **dict.fromkeys(IDLE_STATEMENTS, ("", "pass")),
}
_TENSOR_FUNCTIONS = {
    "_allreduce": ("tensor, **unneeded", 'return $hccl_ops.allreduce(tensor, "sum")'),
    "allreduce": (
        "tensor, average=True, op=None, **unneeded",
        'return $npu_allreduce(tensor, op or ("sum" if average is False else "mean"))',
    ),
    "allgather": ("tensor, **unneeded", "return $hccl_ops.allgather(tensor, $get_npu_rank_size())"),
    "broadcast": ("tensor, root_rank, **unneeded", "return $hccl_ops.broadcast([tensor], root_rank)[0]"),
}
_VALUE_FUNCTIONS = {
    "allreduce": (
        "value, average=True, op=None, **unneeded",
        'return $hccl_allreduce(value, op or ("sum" if average is False else "mean"))',
    ),
    "allgather": ("value, **unneeded", "return $hccl_allgather(value)"),
    "broadcast": ("value, root_rank, **unneeded", "return $hccl_broadcast(value, root_rank)"),
}


def _functions(flavour: str) -> dict[str, tuple[str, str]]:
    return _FUNCTIONS | (_TENSOR_FUNCTIONS if flavour == TENSORFLOW else _VALUE_FUNCTIONS)


def check_passed_use(module: Module, use: HorovodUse, flavour: str) -> None:
    """Raises `Unconvertible` unless the class can serve a use, which stays as it is written."""
    call = call_of(module, use)
    if use.member in IDLE_STATEMENTS and call and isinstance(module.parent(call), ast.Expr):
        return
    member = member_of(use, flavour)
    for parameter, value in arguments_of(module, call, use.member, member).items() if call else ():
        is_taken = use.member in _functions(flavour) and call and value not in call.args
        if adasum_switch(value) or (parameter in UNNEEDED and not is_taken):
            raise Unconvertible(value, f"The `{parameter}` of Horovod's {use.member} has to be taken out by hand here")


def handle_class(flavour: str, used: set[str]) -> str:
    """A template for `Helpers`, named Hccl."""
    names = [name for name in (*members_of(flavour), *IDLE_STATEMENTS) if name in used or name in _USUAL]
    lines = ["class $Hccl(object):", '    """What this project asks of Horovod, done by HCCL."""', ""]
    return "\n".join([*lines, *(f"    {line}" if line else "" for line in _body(flavour, names))])


def _body(flavour: str, names: list[str]) -> Iterator[str]:
    functions, members = _functions(flavour), members_of(flavour)
    namespace = ""
    for name in sorted((name for name in names if name not in functions), key=lambda name: name.rpartition(".")[0]):
        owner, _, attribute = name.rpartition(".")
        if owner != namespace:
            yield from ("", f"class {owner}(object):")
            namespace = owner
        is_function = members[name].parameters is not None and attribute.islower()
        code = f"staticmethod({members[name].code})" if is_function else members[name].code
        yield f"{'    ' * bool(owner)}{attribute} = {code}"
    for name in filter(functions.__contains__, names):
        parameters, body = functions[name]
        yield from ("", "@staticmethod", f"def {name}({parameters}):", f"    {body}")
