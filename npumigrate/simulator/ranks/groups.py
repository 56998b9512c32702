"""The state of the collective library: whether it has been started, and its groups of ranks."""

from __future__ import annotations

from npumigrate.simulator.ranks import exchange

WORLD = "hccl_world_group"

started = False
created: dict[str, list[int]] = {}


def members(group: str) -> list[int]:
    if group == WORLD:
        return list(range(exchange.size()))
    if group not in created:
        raise ValueError(f"hccl has no group {group!r}")
    return created[group]


def require_started() -> None:
    if not started:
        raise ValueError("hccl is not initialised: call init_resource(), or run npu_ops.initialize_system()")
