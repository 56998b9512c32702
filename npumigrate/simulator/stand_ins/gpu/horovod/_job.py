"""The names that every flavour of Horovod has."""

from __future__ import annotations

from typing import Any

from npumigrate.simulator.ranks import exchange

Average, Sum = "Average", "Sum"
_started = False


def init(comm: Any = None) -> None:
    global _started
    _started = True


def shutdown() -> None:
    global _started
    _started = False


def is_initialized() -> bool:
    return _started


def _once_started(value: int) -> int:
    if not _started:
        raise ValueError("Horovod has not been initialized; use hvd.init().")
    return value


def rank() -> int:
    return _once_started(exchange.rank())


def size() -> int:
    return _once_started(exchange.size())


# Every simulated rank is on one host.
local_rank, local_size = rank, size


def cross_rank() -> int:
    return _once_started(0)


def cross_size() -> int:
    return _once_started(1)


def nccl_built() -> bool:
    return False


mpi_threads_supported = mpi_enabled = mpi_built = gloo_enabled = gloo_built = cuda_built = nccl_built


class Compression:
    """Accepted, and not applied: nothing is sent over a network."""

    none, fp16 = "none", "fp16"


def averages(average: bool | None, op: str | None) -> bool:
    return op != Sum if average is None else average
