"""Makes worker processes that fill one multiprocessing queue deliver their batches in turns."""

from __future__ import annotations

import collections
import os
import queue as queues
import threading
import time
from typing import Any, Callable, NamedTuple

from npumigrate.simulator.graphs import attached
from npumigrate.simulator.locations import calling_frame, is_users
from npumigrate.simulator.patching import after_import, wrap

# A worker that stays silent for this long may be waiting for a task, so its queue stops taking turns.
_PATIENCE_SECONDS = 10
_POLL_SECONDS = 0.05


class _Sent(NamedTuple):
    pid: int | None
    item: Any


class _Turns:
    """The workers of one queue, next one first, and the items that came before their turn."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        # The thread that has read first. Only that one gets items in turns.
        self.reader: int | None = None
        self.workers: collections.deque[Any] = collections.deque()
        self.early: list[_Sent] = []

    def is_read_here(self) -> bool:
        return os.getpid() == self.pid and self.reader in (None, threading.get_ident())

    def next_item(self, receive: Callable[..., _Sent]) -> Any:
        """There must be an early item. It is returned if no worker has one in turn."""
        while len(self.workers) > 1 and self.early[0].pid:
            if self._wait_for(self.workers[0], receive):
                senders = [sent.pid for sent in self.early]
                position = senders.index(self.workers[0].pid)
                self.workers.rotate(-1)
                return self.early.pop(position).item
            if self.workers.popleft().is_alive():
                self.workers.clear()
        return self.early.pop(0).item

    def _wait_for(self, worker: Any, receive: Callable[..., _Sent]) -> bool:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while all(sent.pid != worker.pid for sent in self.early):
            if time.monotonic() > deadline:
                return False
            was_alive = worker.is_alive()
            try:
                self.early.append(receive(timeout=_POLL_SECONDS))
            except queues.Empty:
                if not was_alive:
                    return False
        return True


def install() -> None:
    after_import("multiprocessing.queues", _patch)


def _patch(module: Any) -> None:
    from multiprocessing.process import BaseProcess

    def start(original: Any, process: Any) -> None:
        # A library may read its queues without `get`.
        given = _arguments(process) if is_users(calling_frame().f_code.co_filename) else []
        all_turns = {attached(value, "turns", _Turns()) for value in given if isinstance(value, module.Queue)}
        original(process)
        for turns in all_turns:
            turns.workers.append(process)

    wrap(BaseProcess, "start", start)
    wrap(module.Queue, "put", _put)
    wrap(module.JoinableQueue, "put", _put)
    wrap(module.Queue, "get", _get)
    wrap(module.Queue, "empty", lambda original, queue: not _held(queue) and original(queue))
    wrap(module.Queue, "qsize", lambda original, queue: _held(queue) + original(queue))


def _arguments(process: Any) -> list[Any]:
    """What a process is given: as arguments, as its own attributes, or as those of the object whose method it runs."""
    owner = getattr(process._target, "__self__", None)
    found = [*vars(process).values(), *getattr(owner, "__dict__", {}).values()]
    # A subclass may use these two names for something else.
    if isinstance(process._args, tuple):
        found += process._args
    if isinstance(process._kwargs, dict):
        found += process._kwargs.values()
    return found


def _held(queue: Any) -> int:
    turns = getattr(queue, "_npumigrate_turns", None)
    return len(turns.early) if turns and turns.is_read_here() else 0


def _put(original: Any, queue: Any, obj: Any, *args: Any, **kwargs: Any) -> None:
    turns = getattr(queue, "_npumigrate_turns", None)
    is_worker = turns is not None and turns.pid != os.getpid()
    original(queue, _Sent(os.getpid(), obj) if is_worker else obj, *args, **kwargs)


def _get(original: Any, queue: Any, *args: Any, **kwargs: Any) -> Any:
    def receive(*args: Any, **kwargs: Any) -> _Sent:
        # The script itself sends plain items, and so does a worker that was spawned and not forked.
        item = original(queue, *args, **kwargs)
        return item if isinstance(item, _Sent) else _Sent(None, item)

    turns = getattr(queue, "_npumigrate_turns", None)
    if turns is None or not turns.is_read_here():
        return receive(*args, **kwargs).item
    turns.reader = threading.get_ident()
    if not turns.early:
        turns.early.append(receive(*args, **kwargs))
    return turns.next_item(receive)
