"""Finds NPU options that come too late. The device starts once in a process, with the options of the first session."""

# Source: https://github.com/hicann/tensorflow, tf_adapter/util/ge_plugin.cc and the guide's page on initialize_system

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from npumigrate.execution import events
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import NPU_OPTIMIZER, Outcome, RecordedSession

_GLOBAL_KEYS = ("precision_mode", "precision_mode_v2", "profiling_mode", "enable_dump", "enable_dump_debug")


def check_global_options(outcome: Outcome) -> Iterator[RunFinding]:
    for first, *later in _npu_sessions_by_process(outcome):
        for session in later:
            keys = [key for key in _GLOBAL_KEYS if _asks_for_another_value(session, first, key)]
            if keys:
                yield _finding(session, first, keys)


def _npu_sessions_by_process(outcome: Outcome) -> list[list[RecordedSession]]:
    """For each process, the sessions that use the device, in the order in which they first ran."""
    opened = [(record["pid"], record["session"]) for record in outcome.events(events.SESSION)]
    sessions = dict(zip(opened, outcome.sessions, strict=True))
    by_process: dict[int, list[RecordedSession]] = {}
    for record in outcome.events(events.SESSION_RAN):
        session = sessions.get((record["pid"], record["session"]))
        if session and NPU_OPTIMIZER in session.optimizers and session.options.get("use_off_line") is not False:
            by_process.setdefault(record["pid"], []).append(session)
    return list(by_process.values())


def _asks_for_another_value(session: RecordedSession, first: RecordedSession, key: str) -> bool:
    value = session.options.get(key)
    return bool(value) and value != first.options.get(key)


def _finding(session: RecordedSession, first: RecordedSession, keys: list[str]) -> RunFinding:
    options = ", ".join(f"{key}={session.options[key]}" for key in keys)
    message = f"This session sets {options}, but an earlier one has started the device with its own options."
    place = f", which is opened at line {first.where.line} of {Path(first.where.file).name}" if first.where else ""
    remedy = f"Give the same options to the first session{place}. The tuning flags write them into every session."
    return RunFinding("late-global-option", "error", message, remedy, session.where)
