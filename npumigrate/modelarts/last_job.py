"""Remembers the job that this user submitted last, for the `job` commands.

The newest job in a region would not do: in a shared account it may be a colleague's.
"""

from __future__ import annotations

import contextlib
import json
from dataclasses import asdict
from typing import NamedTuple

from npumigrate.execution.runtime.cache import cache_folder
from npumigrate.modelarts.account import Endpoints

_FILE_NAME = "last-job.json"


class LastJob(NamedTuple):
    id: str
    endpoints: Endpoints


def remember(job_id: str, endpoints: Endpoints) -> None:
    with contextlib.suppress(OSError):  # the job exists, and its id has been printed
        cache_folder().mkdir(parents=True, exist_ok=True)
        (cache_folder() / _FILE_NAME).write_text(json.dumps({"id": job_id, **asdict(endpoints)}), "utf-8")


def recall() -> LastJob | None:
    try:
        stored = json.loads((cache_folder() / _FILE_NAME).read_text("utf-8"))
        return LastJob(stored.pop("id"), Endpoints(**stored))
    except (OSError, ValueError, KeyError, TypeError):
        return None
