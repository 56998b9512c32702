"""The state of the collective library: whether it has been started, and its groups of ranks."""

from __future__ import annotations

from typing import Any

from npumigrate.simulator.patching import wrap
from npumigrate.simulator.ranks import exchange

WORLD = "hccl_world_group"

started = False
created: dict[str, list[int]] = {}
# The ids of the open sessions that have run a graph. Closing the last one ends the device's runtime.
_running: set[int] = set()
_has_ended = False
_is_watching = False


def members(group: str) -> list[int]:
    if group == WORLD:
        return list(range(exchange.size()))
    if group not in created:
        raise ValueError(f"hccl has no group {group!r}")
    return created[group]


def require_started() -> None:
    if not started:
        raise ValueError("hccl is not initialised: call init_resource(), or run npu_ops.initialize_system()")
    if _has_ended:
        raise ValueError("hccl has ended with the last session. get_npu_rank_id() and similar functions still work")


def watch_sessions(session_class: Any) -> None:
    global _is_watching
    if not _is_watching:
        _is_watching = True
        wrap(session_class, "run", _note_run)
        wrap(session_class, "close", _note_close)


def _note_run(original: Any, session: Any, fetches: Any, *args: Any, **kwargs: Any) -> Any:
    global _has_ended
    _has_ended = False
    # These two ops open no session on the device.
    if not str(getattr(fetches, "name", "")).startswith(("NPUInit", "NPUShutdown")):
        _running.add(id(session))
    return original(session, fetches, *args, **kwargs)


def _note_close(original: Any, session: Any) -> Any:
    global _has_ended
    if id(session) in _running:
        _running.remove(id(session))
        _has_ended = not _running
    return original(session)
