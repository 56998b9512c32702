"""How gradients are fused for sending. That changes only speed, so these just check their arguments."""

from __future__ import annotations


def set_split_strategy_by_idx(idxList: list[int], group: str = "hccl_world_group") -> None:
    if not idxList or list(idxList) != sorted(set(idxList)) or idxList[0] < 0:
        raise ValueError(f"idxList must be ascending gradient indexes, not {idxList}")


def set_split_strategy_by_size(dataSizeList: list[float], group: str = "hccl_world_group") -> None:
    if round(sum(dataSizeList)) != 100:
        raise ValueError(f"dataSizeList must be percentages that add up to 100, not {dataSizeList}")
