"""A training job, as ModelArts describes it."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

RESULTS_VARIABLE = "NPUMIGRATE_RESULTS"
_FINAL_PHASES = ("Completed", "Failed", "Terminated", "Abnormal")


class Job(NamedTuple):
    id: str
    name: str
    phase: str
    created: float | None  # seconds since 1970
    tasks: tuple[str, ...]
    results_url: str | None
    failures: tuple[str, ...]  # what its tasks said as they ended

    @property
    def has_ended(self) -> bool:
        return self.phase in _FINAL_PHASES

    @property
    def folder_name(self) -> str:
        """The name comes from a server, so it must not be able to name another place."""
        return re.sub(r"[^\w-]", "_", self.name) or "results"

    @property
    def exit_status(self) -> int:
        return 1 if self.has_ended and self.phase != "Completed" else 0


def read_job(reply: dict[str, Any]) -> Job:
    metadata, status = reply.get("metadata") or {}, reply.get("status") or {}
    failures = []
    for task in status.get("task_statuses") or ():
        if task.get("exit_code"):
            failures.append(f"{task.get('task')} exited with {task['exit_code']}. {task.get('message') or ''}".strip())
    created = metadata.get("create_time")
    return Job(
        id=str(metadata.get("id") or ""),
        name=str(metadata.get("name") or ""),
        phase=str(status.get("phase") or "Unknown"),
        created=created / 1000 if isinstance(created, int | float) else None,
        tasks=tuple(status.get("tasks") or ()),
        results_url=_results_url(reply.get("algorithm") or {}),
        failures=tuple(failures),
    )


def _results_url(algorithm: dict[str, Any]) -> str | None:
    """Also for a job that was made in the console, whose output the platform uploads."""
    for output in algorithm.get("outputs") or ():
        if url := ((output.get("remote") or {}).get("obs") or {}).get("obs_url"):
            return str(url)
    for parameter in algorithm.get("parameters") or ():
        if parameter.get("name") == "train_url":
            return str(parameter.get("value"))
    environments = algorithm.get("environments")
    return environments.get(RESULTS_VARIABLE) if isinstance(environments, dict) else None
