"""Reads the values of --obs-data, --obs-output and --obs-sync."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from npumigrate.errors import NpumigrateError
from npumigrate.settings import Settings, is_off
from npumigrate.staging.shared_folders import is_shared

# In place of a URL: the one that the job passes as --data_url or --train_url.
JOB = "job"
DATA_URL, TRAIN_URL = "--data_url", "--train_url"
_LONGEST_SYNC = 30 * 24 * 3600
_SCHEMES = ("obs://", "s3://")


class StagingRequest(NamedTuple):
    """One value of --obs-data or --obs-output."""

    local: str | None  # None for the folder that is found in the script
    url: str


StagingRequests = tuple[StagingRequest, ...]


def data_requests(settings: Settings) -> StagingRequests:
    return _requests("--obs-data", settings.obs_data)


def output_requests(settings: Settings) -> StagingRequests:
    requests = _requests("--obs-output", settings.obs_output)
    for local, url in requests:
        if local and _is_too_wide(local):
            raise NpumigrateError(
                f"--obs-output would upload all of {local}, which holds more than this job's output. "
                "Name the folder that the checkpoints are in."
            )
        if sum(other.url.rstrip("/") == url.rstrip("/") for other in requests) > 1:
            raise NpumigrateError(f"--obs-output sends two folders to {url}, where they would overwrite each other.")
    return requests


def sync_seconds(settings: Settings, earlier: float | None = None) -> float | None:
    """Returns the time between uploads during training. Without the flag, that of an `earlier` run stays."""
    if settings.obs_sync is None:
        return earlier
    if is_off(settings.obs_sync):
        return None
    try:
        seconds = float(settings.obs_sync)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _LONGEST_SYNC:
        raise NpumigrateError(
            f"--obs-sync {settings.obs_sync!r}: give a number of seconds above 0 and up to {_LONGEST_SYNC}, or off."
        )
    return int(seconds) if seconds.is_integer() else seconds


def _requests(flag: str, values: Sequence[str]) -> StagingRequests:
    requests = tuple(dict.fromkeys(_request(flag, value) for value in values))
    if sum(request.local is None for request in requests) > 1:
        raise NpumigrateError(f"{flag} has several URLs for one folder. Give each its own, as {flag} LOCAL=URL.")
    if sum(request.url == JOB for request in requests) > 1:
        raise NpumigrateError(f"{flag} has several folders for the job's URL. Write in a URL for all but one of them.")
    return requests


def _request(flag: str, value: str) -> StagingRequest:
    # Folders and keys may both hold "=": the one that divides them is followed by a URL.
    pair = None if value.startswith(_SCHEMES) else re.fullmatch(r"(.*?)=((?:\w+:/|/).*|job)", value, re.DOTALL)
    local, url = pair.groups() if pair else (None, value)
    if local is not None and (not local.strip() or "://" in local or not local.isprintable()):
        raise NpumigrateError(f"{flag} {value!r}: before the = comes a local folder, as in data=obs://bucket/data.")
    if local and os.name == "nt":
        local = local.replace("\\", "/")
    return StagingRequest(local, url if url == JOB else obs_url(flag, url))


def obs_url(flag: str, given: str) -> str:
    url = "obs:/" + given if given.startswith("/") else given
    bucket, _, key = url.partition("://")[2].partition("/")
    if not url.startswith(_SCHEMES):
        problem = "is not an OBS URL"
    elif not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?", bucket):
        problem = "needs a bucket name of lower-case letters, digits, hyphens and dots"
    elif not key.replace("\u3000", " ").isprintable() or {".", ".."} & set(key.split("/")):
        problem = "has a control character, . or .. in its path"
    else:
        return url
    raise NpumigrateError(
        f"{flag} {given!r} {problem}. Write obs://bucket/folder, or /bucket/folder as the console does."
    )


def _is_too_wide(local: str) -> bool:
    """Returns whether a folder is a shared one, or holds the working folder or the home folder."""
    folder = local.rstrip("*") or "."
    real = os.path.join(os.path.realpath(os.path.expanduser(folder)), "")
    places = (os.path.join(os.path.realpath(path), "") for path in (".", os.path.expanduser("~")))
    return is_shared(folder) or (os.path.isabs(folder) and any(place.startswith(real) for place in places))
