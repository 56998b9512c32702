"""The raw collective ops. Averaging is the caller's job, and `broadcast` takes and returns a list."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from npumigrate.simulator.ranks import collectives, exchange, groups


def allreduce(
    tensor: Any, reduction: str, fusion: int = 1, fusion_id: int = -1, group: str = "hccl_world_group"
) -> Any:
    if reduction not in collectives.REDUCTIONS:
        raise ValueError(f"reduction must be one of {sorted(collectives.REDUCTIONS)}, not {reduction!r}")
    collectives.check_for_hccl([tensor])
    members = groups.members(group)

    def reduced(value: Any) -> Any:
        return collectives.reduce([value], reduction, members)[0]

    return tf.custom_gradient(lambda value: (reduced(value), reduced))(tf.convert_to_tensor(tensor))


def allgather(
    tensor: Any, rank_size: int, group: str = "hccl_world_group", fusion: int = 0, fusion_id: int = -1
) -> Any:
    def gathered(value: Any) -> Any:
        return collectives.gather(value, groups.members(group), any_length=False), _no_gradient

    return tf.custom_gradient(gathered)(tf.convert_to_tensor(tensor))


def _no_gradient(gradient: Any) -> Any:
    raise LookupError("No gradient defined for an operation of type HcomAllGather")


def broadcast(
    tensor: Any, root_rank: int, fusion: int = 2, fusion_id: int = 0, group: str = "hccl_world_group"
) -> list[Any]:
    if not isinstance(tensor, (list, tuple)):
        raise TypeError(f"hccl_ops.broadcast takes a list of tensors, not {tensor!r}")
    return collectives.broadcast(tensor, root_rank, groups.members(group))


def reduce(
    tensor: Any,
    reduction: str,
    root_rank: int,
    fusion: int = 0,
    fusion_id: int = -1,
    group: str = "hccl_world_group",
) -> Any:
    """Only the root gets the result. The other ranks get zeros."""
    total = allreduce(tensor, reduction, group=group)
    return total if groups.members(group)[root_rank] == exchange.rank() else total * 0


def reduce_scatter(
    tensor: Any,
    reduction: str,
    rank_size: int,
    group: str = "hccl_world_group",
    fusion: int = 0,
    fusion_id: int = -1,
) -> Any:
    parts = tf.split(allreduce(tensor, reduction, group=group), rank_size)
    return parts[groups.members(group).index(exchange.rank())]


def send(tensor: Any, sr_tag: int, dest_rank: int, group: str = "hccl_world_group") -> Any:
    return _pass(tensor, sr_tag, exchange.rank(), groups.members(group)[dest_rank]).op


def receive(shape: Any, data_type: Any, sr_tag: int, src_rank: int, group: str = "hccl_world_group") -> Any:
    return _pass(tf.zeros(shape, data_type), sr_tag, groups.members(group)[src_rank], exchange.rank())


def _pass(tensor: Any, tag: int, sender: int, receiver: int) -> Any:
    return collectives.collective(f"a send with tag {tag}", [tensor], lambda parts: parts[0], [sender, receiver])[0]
