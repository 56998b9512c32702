"""A one-device strategy that counts the job's ranks as replicas. It does not average gradients."""

from __future__ import annotations

from typing import Any

from hccl.manage.api import get_rank_id, get_rank_size
from tensorflow.python.distribute import distribute_lib, one_device_strategy

from . import util


class NPUExtended(one_device_strategy.OneDeviceExtended):
    @property
    def _num_replicas_in_sync(self) -> int:
        return int(util.get_ranksize())

    def _experimental_distribute_dataset(self, dataset: Any, *options: Any) -> Any:
        return dataset.shard(get_rank_size(), get_rank_id())


class NPUStrategy(distribute_lib.StrategyV1):
    def __init__(self, device: str = "/cpu:0") -> None:
        super().__init__(NPUExtended(self, device))
