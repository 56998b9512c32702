"""Checks that one rank of a job does the saving."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from npumigrate.execution import events
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import location
from npumigrate.execution.report_parts import short_path
from npumigrate.terminal import listed
from npumigrate.verify.recording import Recording

_SAVED = {"checkpoint": "a checkpoint", "summary": "summaries"}


def has_saved(rank: Recording) -> bool:
    return any(record["kind"] == "checkpoint" for record in rank.outcome.events(events.RANK_WROTE))


def check_one_saver(ranks: Sequence[Recording]) -> Iterator[RunFinding]:
    saves = [(rank, record) for rank, record in _writes_of_others(ranks) if record["kind"] in _SAVED]
    if saves:
        rank, record = saves[0]
        message = f"Rank {rank} writes {_SAVED[record['kind']]} to {short_path(record['path'])}. Only rank 0 should."
        remedy = "Call save_on_first_rank() after init_ranks(). If it is there, guard this line by the rank."
        yield RunFinding("several-savers", "error", message, remedy, location(record))
    elif not has_saved(ranks[0]):
        message = "No rank saved a checkpoint in these steps, so it was not seen which ranks save."
        remedy = "If the script saves at its end, make it end within --steps."
        yield RunFinding("saver-not-seen", "note", message, remedy)


def check_shared_files(ranks: Sequence[Recording], kinds: Sequence[str]) -> Iterator[RunFinding]:
    """Report the files of these kinds that rank 0 and another rank both write."""
    of_root = {record["path"] for record in ranks[0].outcome.events(events.RANK_WROTE)}
    shared = [record for _, record in _writes_of_others(ranks) if record["kind"] in kinds and record["path"] in of_root]
    if shared:
        paths = listed(list(dict.fromkeys(short_path(record["path"]) for record in shared)))
        message = f"Several ranks write {paths}, so one of them may read or leave a half-written file."
        remedy = "Write it on rank 0 only. If the script prepares it once, run the script on one device first."
        yield RunFinding("shared-file", "warning", message, remedy, location(shared[0]))


def _writes_of_others(ranks: Sequence[Recording]) -> Iterator[tuple[int, events.RankWrote]]:
    for rank, recording in enumerate(ranks[1:], 1):
        for record in recording.outcome.events(events.RANK_WROTE):
            yield rank, record
