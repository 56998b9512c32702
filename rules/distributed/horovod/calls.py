"""Turns one use of a Horovod name into its HCCL form."""

from __future__ import annotations

import ast

from npumigrate.frameworks.horovod import TENSORFLOW, HorovodUse
from npumigrate.rule_api import Fix, Module, Obstacle, Snippet
from npumigrate.semantics.scopes import end_of, start_of
from npumigrate.semantics.signatures import dotted, last_name

from .api import (
    GPU_LIBRARY_TESTS,
    UNNEEDED,
    Counterpart,
    Member,
    NpuName,
    Speller,
    adasum_flag,
    arguments_of,
    members_of,
)

# These functions are called in the same way as their counterparts, so they can be passed as values.
_SAME_SIGNATURE = ("init", "is_initialized", "rank", "size", "local_rank", "local_size", "load_model")
# Like Horovod's, these raise ValueError before initialisation. npu_bridge's cached ones raise NameError.
_UNCACHED = {
    "rank": NpuName("get_rank_id"),
    "size": NpuName("get_rank_size"),
    "local_rank": NpuName("get_local_rank_id"),
}
_UNFIT_GRADIENTS = frozenset(
    """
    Embedding embed_sequence embedding_column embedding_lookup embedding_lookup_sparse gather linear_model nce_loss
    safe_embedding_lookup_sparse sampled_softmax_loss shared_embedding_columns double float64 to_double
    """.split()  # noqa: SIM905
)
_DEFAULTS = {"average": (None, True), "op": (None,), "sparse_as_dense": (None, False)}


def member_of(module: Module, use: HorovodUse, flavour: str | None) -> Member:
    """Raises `Obstacle` for a name that is not in the table, or that is assigned to."""
    member = members_of(flavour).get(use.member)
    if member is None or not isinstance(getattr(use.node, "ctx", None), ast.Load):
        name = use.member.removeprefix("horovod.")
        raise Obstacle(use.node, f"Horovod's {name} has no HCCL counterpart here", module)
    return member


def dropped_arguments(module: Module, use: HorovodUse) -> list[ast.expr]:
    call, member = module.call_of(use.node), members_of(use.flavour).get(use.member)
    if call is None or member is None:
        return []
    given = arguments_of(module, call, use.member, member)
    return [value for parameter, value in given.items() if _is_dropped(use, parameter, value)]


def _is_dropped(use: HorovodUse, parameter: str, value: ast.expr) -> bool:
    if parameter in UNNEEDED or (parameter == "op" and use.member == "DistributedOptimizer"):
        return True
    return isinstance(value, ast.Constant) and value.value in _DEFAULTS.get(parameter, ())


def convert(module: Module, use: HorovodUse, speller: Speller) -> None:
    """Adds the edits for one use to the speller's fix."""
    call = module.call_of(use.node)
    if call and use.member in GPU_LIBRARY_TESTS:
        speller.fix.replace(call, "False")
        return
    member = member_of(module, use, use.flavour)
    is_constant = isinstance(member.counterpart, str)
    if call:
        counterpart = _convert_call(module, use, call, member, speller)
    elif is_constant or use.member in _SAME_SIGNATURE:
        counterpart = member.counterpart
    else:
        raise Obstacle(use.node, f"Horovod's {use.member} is passed as a value or extended here, not called")
    speller.fix.replace(use.node, speller.spell(counterpart, use.node))


def _convert_call(module: Module, use: HorovodUse, call: ast.Call, member: Member, speller: Speller) -> Counterpart:
    """Edits a call's arguments, and returns what to call."""
    fix = speller.fix
    given = _drop_arguments(module, use, call, member, fix)
    if use.member == "DistributedOptimizer":
        return _convert_optimizer(module, use, call, given, speller)
    if use.member in _UNCACHED and _expects_value_error(module, call):
        return _UNCACHED[use.member]
    if use.member == "allreduce":
        _convert_reduction(call, given, fix)
    elif use.member == "_allreduce":
        _convert_reduction(call, given, fix)
        fix.add_argument(call, "reduction", '"sum"')
    elif use.flavour == TENSORFLOW and use.member == "broadcast" and "tensor" in given:
        # HCCL's broadcast takes and returns a list.
        fix.wrap(given["tensor"], "[", "]").wrap(call, "", "[0]")
    return member.counterpart


def _expects_value_error(module: Module, call: ast.Call) -> bool:
    """Recognises `try: hvd.rank()` with `except ValueError: hvd.init()`."""
    handlers = [handler for outer in module.ancestors(call) if isinstance(outer, ast.Try) for handler in outer.handlers]
    caught = (node for handler in handlers if handler.type for node in ast.walk(handler.type))
    return "ValueError" in map(last_name, caught)


def _drop_arguments(module: Module, use: HorovodUse, call: ast.Call, member: Member, fix: Fix) -> dict[str, ast.expr]:
    """Returns the arguments that stay."""
    kept = {}
    for parameter, value in arguments_of(module, call, use.member, member).items():
        if _is_dropped(use, parameter, value):
            fix.remove_argument(call, value)
        else:
            kept[parameter] = value
        if flag := adasum_flag(value):
            fix.insert_before(module.statement(call), [f"if {flag}:", '    raise ValueError("HCCL has no Adasum")'])
    return kept


def _convert_reduction(call: ast.Call, given: dict[str, ast.expr], fix: Fix) -> None:
    if "tensor" in given and given["tensor"] not in call.args:
        fix.name_argument(call, given["tensor"], "values")
    if "op" in given and "average" in given:
        raise Obstacle(call, "Horovod's allreduce is given both `average` and `op`")
    if "op" in given:
        fix.name_argument(call, given["op"], "reduction")
    elif average := given.get("average"):
        fix.name_argument(call, average, "reduction")
        if isinstance(average, ast.Constant):  # a true one was dropped
            fix.replace(average, '"sum"')
        else:
            fix.wrap(average, '"mean" if ', ' else "sum"')


def _convert_optimizer(
    module: Module, use: HorovodUse, call: ast.Call, given: dict[str, ast.expr], speller: Speller
) -> Counterpart:
    plain = given.get("optimizer")
    # npu_bridge's function changes the optimizer itself. Its class, like Horovod, leaves that as it was.
    is_kept = plain is not None and use.flavour == TENSORFLOW and _is_read_later(module, call, plain)
    wrapper = NpuName("NPUDistributedOptimizer" if is_kept else "npu_distributed_optimizer_wrapper")
    dense = given.get("sparse_as_dense")
    if dense is None:
        if plain is not None and _may_have_unfit_gradients(module):
            speller.fix.wrap(plain, f"{speller.spell(Snippet('hccl', 'hccl_gradients'), call)}(", ")")
        return wrapper
    if isinstance(dense, ast.Constant):
        speller.fix.remove_argument(call, dense)
    else:
        speller.fix.name_argument(call, dense, "wanted")
    speller.fix.wrap(call, f"{speller.spell(wrapper, call)}(", ")")
    return Snippet("hccl", "dense_gradients")


def _may_have_unfit_gradients(module: Module) -> bool:
    """Whether the program may have sparse or float64 gradients, which HCCL does not take as they are."""
    return any(not _UNFIT_GRADIENTS.isdisjoint(file.reads_by_word) for file in module.program.files)


def _is_read_later(module: Module, call: ast.Call, optimizer: ast.expr) -> bool:
    """Whether a tf.train optimizer still computes gradients under its own name, after `call` has wrapped it."""
    name = dotted(optimizer)
    if name is None or name in map(dotted, getattr(module.statement(call), "targets", ())):
        return False
    if any(".keras." in origin for origin in module.names(optimizer)):
        return False
    return any(
        isinstance(later.func, ast.Attribute)
        and dotted(later.func.value) == name
        and start_of(later) > end_of(call)
        and module.function(later) is module.function(call)
        for later in (*module.calls_named("compute_gradients"), *module.calls_named("minimize"))
    )
