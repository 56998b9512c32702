"""Remembers the job that this user submitted last, and the folders that results were fetched to.

The newest job in a region would not do: in a shared account it may be a colleague's.
"""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from npumigrate.execution.runtime.cache import cache_folder
from npumigrate.modelarts.account import Endpoints

_JOB_FILE, _FETCHED_FILE = "last-job.json", "fetched-folders.json"


class LastJob(NamedTuple):
    id: str
    endpoints: Endpoints


def remember(job_id: str, endpoints: Endpoints) -> None:
    _store(_JOB_FILE, {"id": job_id, **asdict(endpoints)})


def recall() -> LastJob | None:
    stored = _stored(_JOB_FILE)
    return LastJob(stored.pop("id"), Endpoints(**stored)) if stored else None


def remember_fetched(folder: Path) -> None:
    folders = {*fetched_folders(), Path(os.path.realpath(folder))}
    _store(_FETCHED_FILE, sorted(str(path) for path in folders if path.is_dir()))


def fetched_folders() -> list[Path]:
    return list(map(Path, _stored(_FETCHED_FILE) or ()))


def _store(name: str, value: object) -> None:
    with contextlib.suppress(OSError):  # the command's own work is done
        cache_folder().mkdir(parents=True, exist_ok=True)
        (cache_folder() / name).write_text(json.dumps(value), "utf-8")


def _stored(name: str) -> Any:
    try:
        return json.loads((cache_folder() / name).read_text("utf-8"))
    except (OSError, ValueError):
        return None
