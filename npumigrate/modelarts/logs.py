"""Shows a job's log, and waits for the job to end."""

from __future__ import annotations

import re
import time
from collections.abc import Callable

from npumigrate.modelarts.connection import Connection
from npumigrate.modelarts.jobs import Job
from npumigrate.terminal import printable

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 10.0  # in seconds


class Log:
    """Gives each line of one task's log once, as plain text."""

    def __init__(self, connection: Connection, write: Callable[[str], None]) -> None:
        self._service, self._storage = connection
        self._write = write
        self._seen = 0  # in bytes
        self._unfinished = b""

    @property
    def is_empty(self) -> bool:
        return not self._seen

    def show_new_lines(self, job: Job) -> None:
        """The first task has rank 0. The others' logs are in the job's log folder."""
        if not job.tasks:
            return
        content, full_size = self._service.log_end(job, job.tasks[0])
        if not full_size:
            return
        if full_size < self._seen:
            self.flush()
            self._write("[The log has started again.]")
            self._seen = 0
        start = full_size - len(content)
        if start > self._seen:
            self._show_whole_log(job, until=start)
        if start > self._seen:
            self.flush()
            self._write(f"[{start - self._seen:,} bytes are missing here. The job's log folder in OBS has them.]")
            self._seen = start
        self._add(content[self._seen - start :])
        self._seen = full_size

    def _show_whole_log(self, job: Job, until: int) -> None:
        url = self._service.whole_log_url(job, job.tasks[0])
        position = 0
        try:
            for chunk in (self._storage.read_signed(url) if url else None) or ():
                wanted = chunk[max(self._seen - position, 0) : until - position]
                self._add(wanted)
                self._seen += len(wanted)
                position += len(chunk)
                if position >= until:
                    return
        except OSError:
            return  # the caller says how much is missing

    def _add(self, content: bytes) -> None:
        """Only whole lines are shown, so that no character or key is cut in two."""
        *lines, self._unfinished = re.split(rb"\r\n|\n|\r(?=[^\n])", self._unfinished + content)
        for line in lines:
            self._show(line)

    def flush(self) -> None:
        if self._unfinished:
            self._show(self._unfinished.removesuffix(b"\r"))
            self._unfinished = b""

    def _show(self, line: bytes) -> None:
        self._write(printable(self._service.keys.hidden(line.decode(errors="replace"))))


def follow(connection: Connection, job: Job, write: Callable[[str], None], on_phase: Callable[[Job], None]) -> Job:
    """Returns the job once it has ended."""
    log = Log(connection, write)
    pause, phase = FIRST_PAUSE, None
    while True:
        job = connection.service.job(job.id)
        if job.phase != phase and not job.has_ended:
            phase = job.phase
            on_phase(job)
        log.show_new_lines(job)
        if job.has_ended:
            log.flush()
            return job
        time.sleep(pause)
        pause = min(pause * 1.5, LONGEST_PAUSE)
