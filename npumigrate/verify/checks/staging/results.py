"""Checks that what the run wrote reached OBS. Files are recognised by their content, however they were uploaded."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from npumigrate.execution import events
from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.execution.records import Location, location
from npumigrate.semantics.module import Module
from npumigrate.simulator.sandbox.overlay import is_inside
from npumigrate.staging.requests import TRAIN_URL
from npumigrate.verify.checks.staging.rehearsal import Rehearsal
from npumigrate.verify.checks.staging.remedies import by_folder, named_files, stage_output
from npumigrate.verify.job_arguments import OUR_BUCKET
from npumigrate.verify.sources import names_in
from npumigrate.verify.transfers import SAVE, UPLOAD, Save, Transfer, Upload

_UPLOAD_NAME = re.compile("mox|upload|copy_parallel|_obs|obs_", re.IGNORECASE)
_LOG_FILE = re.compile(r"\.tfevents\.|openaigym\.|\.log$")
_DISK_IS_ERASED = "never reached OBS, and a job's disk is erased when it ends."


def lost_results(job: Rehearsal) -> list[str]:
    if not _could_upload(job):
        return []
    contents = {key for upload in job.uploads for key in upload["contents"].values()}
    sent = {os.path.normpath(Path(upload["local"], name)) for upload in job.uploads for name in upload["contents"]}
    sent_names = {upload["url"].rpartition("/")[2] for upload in job.uploads}
    saved = {path for save in _last_saves(job) for path in _files_of(job, save)}
    not_results = job.local_urls
    if job.has_real_obs:  # The sandbox cannot tell what the real moxing wrote.
        not_results += [download["local"] for download in job.downloads]
    lost = []
    for path, key in sorted(job.files.written.items()):
        if not job.is_data(path) or job.is_library_cache(path) or any(is_inside(path, other) for other in not_results):
            continue
        # A log may grow a little after its upload, and the staging helper makes the paths in `checkpoint` relative.
        is_sent_in_another_state = (path in sent and path not in saved) or (
            Path(path).name == "checkpoint" and "checkpoint" in sent_names
        )
        if key not in contents and not is_sent_in_another_state:
            lost.append(path)
    return lost


def _could_upload(job: Rehearsal) -> bool:
    """False if the script has code to upload, and this run did not give it a URL."""
    if job.uploads or "://" in job.train_url:
        return True
    if job.block:
        return TRAIN_URL not in job.block.job_options
    return bool(job.downloads) or not job.imports_moxing


def _last_saves(job: Rehearsal) -> list[Save]:
    """The last save in each folder."""
    return list({os.path.dirname(save["path"]): save for save in job.saves}.values())


def _files_of(job: Rehearsal, save: Save) -> list[str]:
    """A checkpoint's path is a prefix: saving "model" writes "model.index" and other files."""
    prefix = save["path"]
    return [path for path in job.files.written if path == prefix or path.startswith(prefix + ".")]


def checkpoint_uploads(job: Rehearsal, lost: list[str]) -> list[Transfer]:
    """Return where the last save of each folder went. A script may also save files that it does not keep."""
    found: dict[tuple[str, str], Transfer] = {}
    for save in _last_saves(job):
        files = _files_of(job, save)
        # The graph is not needed to restore the weights.
        if any(path in lost and not path.endswith(".meta") for path in files):
            continue
        keys = {job.files.written[path] for path in files}
        uploads = [upload for upload in job.uploads if not keys.isdisjoint(upload["contents"].values())]
        for upload in uploads if files else _uploads_after(job, save):
            url, local = upload["url"], upload["local"]
            if not is_inside(save["path"], local) and "." in upload["contents"]:  # It is one file of several.
                url, local = url.rpartition("/")[0], os.path.dirname(save["path"])
            found[url, local] = Transfer(event=upload["event"], pid=upload["pid"], url=url, local=local)
    return list(found.values())


def _uploads_after(job: Rehearsal, save: Save) -> Iterator[Upload]:
    """For a save whose files are temporary or were renamed, return the later uploads of its folder."""
    is_saved = False
    for record in job.outcomes[0].records:
        is_saved = is_saved or (SAVE.matches(record) and record is save)
        if is_saved and UPLOAD.matches(record) and record["contents"]:
            folder = os.path.dirname(save["path"])
            if is_inside(folder, record["local"]) or os.path.dirname(record["local"]) == folder:
                yield record


def check_results(job: Rehearsal, lost: list[str]) -> Iterator[RunFinding]:
    saves_in_local_url = any(is_inside(save["path"], folder) for save in job.saves for folder in job.local_urls)
    if not _could_upload(job):
        if job.saves and not saves_in_local_url:
            message = "The script can upload, but this run gave it no OBS URL, so its copies were not tested."
            yield RunFinding("upload-not-exercised", "note", message, "Pass the job's arguments after --.")
        return
    keeps_checkpoint = saves_in_local_url or bool(checkpoint_uploads(job, lost))
    if (lost or (job.saves and not keeps_checkpoint)) and _may_upload_later(job):
        message = "The run was stopped before the script's upload. A job that crashes would lose its results too."
        remedy = "Upload in a finally block or an atexit handler."
        where = location(job.saves[-1]) if job.saves else None
        yield RunFinding("upload-not-exercised", "warning", message, remedy, where)
        return
    yield from _exits_before_the_upload(job)
    if not job.saves:
        yield from _without_a_checkpoint(job, lost)
    elif not keeps_checkpoint:
        yield _missing_checkpoint(job)
        lost = [path for path in lost if not is_inside(path, os.path.dirname(job.saves[-1]["path"]))]
    # Without a checkpoint, these files are all that the job makes.
    keeps_nothing = not job.saves and _ends_with_nothing_in_obs(job)
    for folder, paths in by_folder(job, lost).items():
        has_result = not all(_LOG_FILE.search(path) for path in paths)
        severity: Severity = "error" if keeps_nothing and has_result else "warning"
        yield RunFinding(
            "result-lost", severity, f"{named_files(job, paths)} {_DISK_IS_ERASED}", stage_output(job, folder)
        )


def _was_cut_short(job: Rehearsal) -> bool:
    return any(stop["exits"] for stop in job.outcomes[0].events(events.STOP))


def _ends_with_nothing_in_obs(job: Rehearsal) -> bool:
    folders = [*job.local_urls, *([os.path.abspath(job.obs_root)] if job.obs_root else [])]
    wrote_directly = any(is_inside(path, folder) for path in job.files.written for folder in folders)
    return not (wrote_directly or any(upload["contents"] for upload in job.uploads))


def _without_a_checkpoint(job: Rehearsal, lost: list[str]) -> Iterator[RunFinding]:
    if _was_cut_short(job) and job.block and not job.block.uploads:
        message = "The staging block uploads no output, and the run saved no checkpoint."
        remedy = "If the script writes results that a job must keep, name their folder: --obs-output LOCAL=URL."
        yield RunFinding("upload-not-exercised", "warning", message, remedy)
    elif _was_cut_short(job):
        message = "The run saved no checkpoint, so the upload of checkpoints was not tested."
        remedy = "Raise --steps, or give arguments that make the script save sooner."
        yield RunFinding("upload-not-exercised", "note", message, remedy)
    elif not lost and _ends_with_nothing_in_obs(job):
        # A script that only prints is correct. It is a fault if the user named a place for its results.
        severity: Severity = "error" if _user_expects_results(job) else "warning"
        message = "The script ran to its end and wrote no result, so the job would leave nothing in OBS."
        yield RunFinding("no-results", severity, message, "Save the model, for example with tf.train.Saver.")


def _user_expects_results(job: Rehearsal) -> bool:
    names_a_url = bool(job.train_url) and not job.train_url.startswith(OUR_BUCKET)
    return names_a_url or bool(job.versions.settings.obs_output)


def _missing_checkpoint(job: Rehearsal) -> RunFinding:
    save = job.saves[-1]
    message = f"The checkpoint {Path(save['path']).name} {_DISK_IS_ERASED}"
    severity: Severity = "error"
    if save["temporary"]:
        remedy = "It is in a temporary folder. Give the script an output folder, such as an Estimator's model_dir."
        # The original does not keep these checkpoints either, so it is like a script that saves none.
        if all(other["temporary"] for other in job.saves) and not _user_expects_results(job):
            severity = "warning"
    else:
        remedy = stage_output(job, os.path.dirname(save["path"]))
    return RunFinding("missing-upload", severity, message, remedy, location(save))


def _stopped_frames(job: Rehearsal) -> Iterator[tuple[Path, Module, int]]:
    """The file and line of each call that the step limit ended."""
    for stop in job.outcomes[0].events(events.STOP):
        for file, line in stop["stack"] if stop["exits"] else ():
            if module := job.versions.migrated_modules.get(Path(file)):
                yield Path(file), module, line


def _may_upload_later(job: Rehearsal) -> bool:
    """Whether the step limit ended the script above code such as `mox.file.copy(...)` or `upload_results()`."""
    if not job.imports_moxing or (job.block and job.block.uploads):
        return False
    return any(
        line > stopped_at and _UPLOAD_NAME.search(name)
        for _, module, stopped_at in _stopped_frames(job)
        for name, line in names_in(module.tree)
    )


def _exits_before_the_upload(job: Rehearsal) -> Iterator[RunFinding]:
    """The step limit ends a script with its exit handlers. If the script itself ends in os._exit, they never run."""
    if not all(upload["skipped_by_os_exit"] for upload in job.uploads) or not job.uploads:
        return
    for file, module, stopped_at in _stopped_frames(job):
        for call in module.calls_to({"os._exit"}):
            if _follows(module, module.statement(call), stopped_at):
                message = "The script ends in os._exit, which skips the exit handler that uploads its results."
                remedy = "Run npumigrate on the script again." if job.block else "Upload before this call."
                where = None if job.versions.rewrites else Location(str(file), call.lineno)
                yield RunFinding("missing-upload", "error", message, remedy, where)


def _follows(module: Module, statement: ast.stmt, line: int) -> bool:
    """Whether a statement comes after a line, in one of the blocks that hold the line."""
    for node in ast.walk(module.tree):
        block = [*getattr(node, "body", ()), *getattr(node, "finalbody", ())] if _has_block(node) else []
        if statement in block:
            return block[0].lineno <= line < statement.lineno
    return False


def _has_block(node: ast.AST) -> bool:
    return isinstance(getattr(node, "body", None), list)
