"""Copy the data from OBS before training, and the results to OBS however the script ends.

A ModelArts job starts with its data in OBS, and its disk is wiped when it ends. This rule finds a script's data and
checkpoint folders, and adds one marked block that downloads the data and uploads every file that the job creates or
changes. With no flags the block takes `--data_url` and `--train_url` from the job, and does nothing without them.
`--obs-data` and `--obs-output` write the URLs in instead, and `--obs-sync` uploads during training too. With
`--shared-helpers` the block is an import and one call.

A script that already uses npu_bridge or moxing is staged only through `--obs-data` and `--obs-output`, and so is a
notebook. A block that you have edited is never rewritten. `--no-obs` adds no block, and removes one that is unedited.
See docs/obs-staging.md.
"""

# Source: https://github.com/huaweicloud/ModelArts-Lab, docs/moxing_api_doc/MoXing_API_File.md

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from npumigrate.errors import NpumigrateError
from npumigrate.frameworks.imports import npu_imports
from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings
from npumigrate.semantics.entry import is_entry_script
from npumigrate.staging.block import DATA_ONLY, OUTPUT_ONLY, Block, find_block
from npumigrate.staging.requests import (
    JOB,
    StagingRequest,
    StagingRequests,
    data_requests,
    output_requests,
    sync_seconds,
)

from . import edits

if TYPE_CHECKING:
    from npumigrate.staging.plan import StagingPlan

PHASE = Phase.STAGING
EXAMPLE = """\
import numpy as np
import tensorflow as tf

table = np.loadtxt("dataset/table.txt")
weight = tf.Variable(table.mean())
with tf.Session() as sess:
    sess.run(weight.initializer)
    tf.train.Saver().save(sess, "checkpoint/weights")
"""
EXAMPLE_SETTINGS = Settings(obs_data=("obs://bucket/dataset/",), obs_output=("obs://bucket/output/",))

_FROM_JOB = (StagingRequest(None, JOB),)


def validate(settings: Settings) -> list[str]:
    asked = data_requests(settings) + output_requests(settings)
    seconds = sync_seconds(settings)
    if asked and settings.no_obs:
        raise NpumigrateError("--no-obs turns staging off, so it cannot go with --obs-data or --obs-output.")
    if seconds and settings.no_obs:
        raise NpumigrateError("--no-obs turns staging off, so it cannot go with --obs-sync.")
    if asked and not settings.wants("obs-staging"):
        return ["--obs-data and --obs-output do nothing, because the rule obs-staging is left out."]
    if seconds and not settings.wants("obs-staging"):
        return ["--obs-sync does nothing, because the rule obs-staging is left out."]
    return []


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    block = find_block(module)
    data, output = data_requests(settings), output_requests(settings)
    if block and block.is_edited:
        changes_sync = sync_seconds(settings, block.sync_seconds) != block.sync_seconds
        changes_form = settings.shared_helpers and not block.is_shared and not module.source.is_notebook
        if data or output or changes_sync or changes_form or settings.profiling:
            yield Finding(
                block.first_line,
                "This staging block was edited, so it is left as it is. Make the change in it yourself, or delete it "
                "with its two marker lines and run again with --obs-data and --obs-output.",
                advice=not (data or output or changes_sync),
            )
    elif settings.no_obs:
        if block:
            fix = Fix(module).remove_block(block.first_line, block.last_line)
            yield Finding(block.first_line, "The staging block is removed.", fix, shown=True)
    elif block:
        yield from _stage(module, settings, block, _updated(block.data, data), _updated(block.output, output))
    elif is_entry_script(module.original):
        default = () if module.source.is_notebook or _is_migrated(module.original) else _FROM_JOB
        if data or output or default:
            yield from _stage(module, settings, None, data or default, output or default)
        elif sync_seconds(settings):
            yield from _stage(module, settings, None, (), ())


def _is_migrated(original: Module) -> bool:
    """Imported modules may have npu_bridge from an earlier run, which must not change this file's result."""
    if npu_imports(original) or "moxing" in original.imported_packages:
        return True
    return any("moxing" in other.imported_packages and not find_block(other) for other in original.program.imported)


def _updated(earlier: StagingRequests, asked: StagingRequests) -> StagingRequests:
    """Returns the requests for an existing block. A new URL with no folder keeps the folder that was named before."""
    if len(earlier) == len(asked) == 1 and not asked[0].local:
        return (asked[0]._replace(local=earlier[0].local),)
    return asked or earlier


def _stage(
    module: Module, settings: Settings, block: Block | None, data: StagingRequests, output: StagingRequests
) -> Iterator[Finding]:
    # The walker is large. Only an entry script needs its tables, and only a job needs all of it.
    from npumigrate.staging.paths.scripts import is_job, may_be_job

    if not (block or may_be_job(module.original)):
        return
    from npumigrate.staging.paths.walker import walk_script
    from npumigrate.staging.plan import plan_for

    from .code import block_lines
    from .messages import doubts, summary

    walk = walk_script(module, block.statements if block else ())
    if not (block or is_job(module, walk)):
        return
    plan = plan_for(module, walk, data, output, settings, block)
    line = block.first_line if block else (walk.first_use or module.tree.body[0]).lineno
    yield from doubts(plan, data, output, line)
    if not (plan.inputs or plan.outputs) or (block and _loses_a_folder(block, plan, data, output)):
        return
    lines = block_lines(module, plan, block, _scope(data, output))
    if block is None:
        fix = edits.insertion(module, lines, walk.first_use)
    elif not block.end_marker.startswith(lines[-1]):
        fix = Fix(module).replace_block(block.first_line, block.last_line, lines)
    else:
        return
    yield Finding(plan.at or line, summary(plan, module.source.is_notebook), fix, shown=True)


def _scope(data: StagingRequests, output: StagingRequests) -> str:
    if not data:
        return OUTPUT_ONLY
    if not output:
        return DATA_ONLY
    return ""


def _loses_a_folder(block: Block, plan: StagingPlan, data: StagingRequests, output: StagingRequests) -> bool:
    """Returns whether the block copies a folder that is no longer found. Such a block is kept, with its URLs."""
    if (data, output) != (block.data, block.output):
        return False
    written_in = {route.url for route in (*block.downloads, *block.uploads)} - {JOB}
    if not written_in <= {transfer.request.url for transfer in plan.transfers}:
        return True
    is_cut_short = not plan.walk.is_complete
    had_data = any(not route.is_named for route in block.downloads)
    had_checkpoints = any(not route.is_named and route.folder != "." for route in block.uploads)
    loses_data = had_data and (is_cut_short or (plan.data.unclear and not plan.inputs))
    return bool(loses_data or (had_checkpoints and (is_cut_short or plan.output.unclear)))
