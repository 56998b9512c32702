"""Turns a plan into the steps that the block passes to `stage`. rules/snippets/obs.py defines them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.source.text import Source
from npumigrate.staging.layout import Layout
from npumigrate.staging.plan import StagingPlan, Transfer
from npumigrate.staging.requests import DATA_URL, JOB, TRAIN_URL

from .paths import PathWriter


class Step(NamedTuple):
    name: str
    arguments: tuple[str, ...] = ()


def steps_of(source: Source, plan: StagingPlan, prefix: str) -> Iterator[Step]:
    """`prefix` stands before the helper's names in the arguments."""
    paths, literal = PathWriter(source, plan.supplied_options, prefix), source.literal
    if plan.layout != Layout():
        yield Step("code_folder", (literal(plan.layout.root), f"start_in={literal(plan.layout.start)}"))
    for transfer in plan.inputs:
        yield Step("download", _arguments(paths, transfer, DATA_URL))
    for transfer in plan.outputs:
        yield Step("resume_and_upload" if transfer.is_resumed else "upload", _arguments(paths, transfer, TRAIN_URL))
    for folder in plan.other_outputs:
        yield Step("also_upload", (paths.code(folder.parts),))
    if plan.outputs and plan.sync_seconds:
        yield Step("sync_every", (str(plan.sync_seconds),))
    if plan.outputs and source.is_notebook:
        yield Step("upload_after_each_cell")
    if plan.hiding.names:
        name = "hide_unknown_options" if plan.hiding.asks_argparse else "hide_options"
        yield Step(name, tuple(map(literal, plan.hiding.names)))
    for option, value in plan.supplied_options.items():
        yield Step("supply_option", (literal(option), literal(value)))


def _arguments(paths: PathWriter, transfer: Transfer, job_option: str) -> tuple[str, ...]:
    request = transfer.request
    folder = paths.code(transfer.folder.parts)
    url = paths.source.literal(job_option if request.url == JOB else request.url)
    # The keywords tell later runs that the user named the folder.
    arguments = (f"folder={folder}", f"url={url}") if request.local else (folder, url)
    return (*arguments, "own=True") if transfer.is_own else arguments
