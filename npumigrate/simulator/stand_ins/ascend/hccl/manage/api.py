"""Ranks and groups. As on a device, they can be asked for only once collectives are initialised."""

from __future__ import annotations

from npumigrate.simulator.ranks import exchange, groups


def _members(group: str) -> list[int]:
    groups.require_started()
    return groups.members(group)


def get_rank_size(group: str = "hccl_world_group") -> int:
    return len(_members(group))


def get_rank_id(group: str = "hccl_world_group") -> int:
    return _members(group).index(exchange.rank())


# Every simulated rank is on one host.
def get_local_rank_size(group: str = "hccl_world_group") -> int:
    return get_rank_size(group)


def get_local_rank_id(group: str = "hccl_world_group") -> int:
    return get_rank_id(group)


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    return _members(group)[group_rank_id]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    return _members(group).index(world_rank_id)


def create_group(group: str, rank_num: int, rank_ids: list[int]) -> None:
    if len(rank_ids) != rank_num or not set(rank_ids) <= set(_members(groups.WORLD)):
        raise ValueError(f"rank_ids must be {rank_num} ranks of the job, not {rank_ids}")
    groups.created[group] = list(rank_ids)


def destroy_group(group: str) -> None:
    if groups.created.pop(group, None) is None:
        raise ValueError(f"hccl has no group {group!r}")
