"""The records of the probe "transfers". Paths are absolute, and are the user's own."""

from __future__ import annotations

from npumigrate.execution.events import Event, Located, Record


class Transfer(Record):
    url: str
    local: str


class Upload(Transfer):
    # The `content_key` of each file that the run had written, by the file's name below `local`.
    contents: dict[str, str]
    # Whether it ran in an exit handler that os._exit would skip.
    skipped_by_os_exit: bool


class Download(Transfer, Located):
    # The moxing function that was called, or "local" for a file from a local --data_url.
    function: str
    # Whether the local folder had files in it afterwards.
    filled: bool
    # True if nothing was copied, and the user's local data was used instead.
    assumed: bool
    time: float


class Read(Record, Located):
    """The first read of a file or folder since the last download."""

    path: str
    is_file: bool
    # True for a file that was on the user's disk before the run.
    is_users: bool
    time: float


class Save(Record, Located):
    path: str
    temporary: bool


UPLOAD = Event[Upload]("upload")
DOWNLOAD = Event[Download]("download")
READ = Event[Read]("read")
SAVE = Event[Save]("save")
