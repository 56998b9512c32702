"""The device's life cycle and overflow mode. A CPU has neither to set."""

from __future__ import annotations

from typing import Any

from npumigrate.simulator.ranks import groups


def npu_resource_init(*args: Any, **kwargs: Any) -> None:
    groups.started = True


def npu_resource_shutdown() -> None:
    groups.started = False


npu_close = npu_resource_shutdown


def set_device_sat_mode(mode: int) -> None:
    if mode not in (0, 1):
        raise ValueError(f"mode must be 0 (saturate) or 1 (Inf and NaN), not {mode!r}")


def is_inf_nan_enabled() -> bool:
    return True
