"""Runs the collective ops of a graph in one order on all ranks, as a device does. Every job of ranks has this probe."""

from __future__ import annotations

from typing import Any

from npumigrate.simulator.probe import Probe
from npumigrate.simulator.probes import ordering


def create(options: dict[str, Any]) -> Probe:
    ordering.install()
    return _CollectiveOrder()


class _CollectiveOrder(Probe):
    def configure(self, config: Any) -> None:
        # The graph optimizers would remove the edges that keep the order.
        config.graph_options.optimizer_options.opt_level = config.graph_options.optimizer_options.L0
        config.graph_options.rewrite_options.disable_meta_optimizer = True
