"""What a user asked the rewriter for."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Each field is the command-line option of the same name."""

    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    obs_data: tuple[str, ...] = ()
    obs_output: tuple[str, ...] = ()
    no_obs: bool = False
    precision: str | None = None
    loss_scale: str | None = None
    static_batch: bool = False
    npu_ops: bool = False
    npu_strategy: bool = False
    profiling: str | None = None
    aic_metrics: str | None = None
    aoe: str | None = None
    npu_option: tuple[str, ...] = ()
    obs_sync: str | None = None
    shared_helpers: bool = False
    distribute: bool = False
    loop_offload: int | None = None
    control_flow_v2: bool = False

    def wants(self, rule: str) -> bool:
        return rule not in self.ignore and (not self.select or rule in self.select)


def is_off(value: str) -> bool:
    """Whether the value of --profiling or --aoe turns the feature off."""
    return value.strip().lower() in ("off", "false", "no", "none", "0")
