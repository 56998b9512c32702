"""Finds the Horovod files of one job, and says whether they are to be converted."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial

from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.horovod import horovod_imports, job_files, own_uses, starts_horovod
from npumigrate.frameworks.imports import npu_imports
from npumigrate.frameworks.ranks import hccl_calls
from npumigrate.rule_api import Finding, Fix, JointFix, Module, Obstacle, is_file_suppressed, is_suppressed
from npumigrate.semantics.entry import is_main_guard
from npumigrate.source.display import shown

from .conversion import conversion

_RULE = "horovod"
_MPI_VARIABLE = r"(?:OMPI_COMM_WORLD|PMIX?|HOROVOD)_(?:LOCAL_)?(?:RANK|SIZE)"
_CONVERTED = "Horovod becomes HCCL. Start one process a device, with RANK_ID, RANK_SIZE and RANK_TABLE_FILE set."
_REMEDY = "Rewrite that and run again, or migrate for one device with --ignore horovod."
_DIFFERENCES = {
    "Compression.fp16": "Gradients are no longer compressed to fp16 on their way.",
    "Adasum": "Asking for Adasum, which HCCL lacks, is now an error.",
    "allgather": "HCCL's allgather needs the same shape on every rank.",
}


def job_findings(module: Module) -> Iterator[Finding]:
    """Yields the findings for a file that imports Horovod."""
    if _is_silenced(module):
        return
    job = job_files(module)
    users = [file for file in job if horovod_imports(file)]
    if reason := _reason_to_stay(module, job, users):
        if not all(is_for_another_device(module, alias) for alias in horovod_imports(module)):
            message = f"Horovod stays, since {reason}. NPU runs must not reach it."
            yield Finding(_first_import(module), message, advice=True)
        return
    members = {use.member for use in own_uses(module).direct}
    notes = [note for member, note in _DIFFERENCES.items() if member in members]
    fix = JointFix(users, partial(_fix_for, job=job), _first_import, _REMEDY)
    yield Finding(_first_import(module), " ".join([_CONVERTED, *notes]), fix, shown=True)
    yield from _mpi_uses(module)


def _first_import(module: Module) -> ast.alias:
    return horovod_imports(module)[0]


def _fix_for(module: Module, job: list[Module]) -> Fix:
    if _is_silenced(module):
        raise Obstacle(_first_import(module), "A comment there silences this rule")
    return conversion(module, job)


def _is_silenced(module: Module) -> bool:
    """Whether a comment silences this rule for any use. The others cannot be converted without that one."""
    nodes = [*horovod_imports(module), *(use.node for use in own_uses(module).direct)]
    return is_file_suppressed(module, _RULE) or any(is_suppressed(module, _RULE, node) for node in nodes)


def _reason_to_stay(module: Module, job: list[Module], users: list[Module]) -> str | None:
    """Returns why Horovod can stay in a job without stopping it from training on an NPU."""
    ported = [file for file in users if _is_ported_by_hand(file)]
    is_unused = not ported and _is_never_started(job, users)
    if is_unused:
        ported = [file for file in job if npu_imports(file)]
    if ported:
        where = "this file" if ported[0] is module else _name(ported[0])
        return f"{where} is already ported to the NPU"
    # This run gives the job's other files NPU code, so a blocker here would be gone on the next run.
    if is_unused and not _can_be_converted(job, users):
        return "nothing calls hvd.init()"
    return None


def _is_ported_by_hand(module: Module) -> bool:
    """Whether a file has NPU code, and keeps Horovod for GPU runs: behind a flag, or beside HCCL calls."""
    if not npu_imports(module):
        return False
    if hccl_calls(module):
        return True
    # A file that silences this rule gets its NPU code from the other rules.
    return not _is_silenced(module) and all(_is_optional(module, alias) for alias in horovod_imports(module))


def _is_never_started(job: list[Module], users: list[Module]) -> bool:
    """Whether someone has taken `hvd.init()` out of a job, and left only imports that a run can skip."""
    if any(starts_horovod(file) or _has_init_hccl(file) for file in job):
        return False
    return all(_is_optional(file, alias) or file.function(alias) for file in users for alias in horovod_imports(file))


def _has_init_hccl(module: Module) -> bool:
    """Whether an earlier run has converted an `hvd.init()` in this file. The name may have a suffix."""
    named: list[ast.FunctionDef | ast.alias] = [*module.nodes(ast.FunctionDef), *module.nodes(ast.alias)]
    return any(node.name.startswith("init_hccl") for node in named)


def _is_optional(module: Module, alias: ast.alias) -> bool:
    return any(isinstance(node, ast.If | ast.Try) and not is_main_guard(node) for node in module.ancestors(alias))


def _can_be_converted(job: list[Module], users: list[Module]) -> bool:
    try:
        for file in users:
            _fix_for(file, job)
    except Obstacle:
        return False
    return True


def _mpi_uses(module: Module) -> Iterator[Finding]:
    """Reports code that needs mpirun. Without it such code sees a job of one, and each rank trains its own model."""
    problem = "relies on an MPI launcher. Start the job with mpirun, or use RANK_ID and RANK_SIZE there."
    if node := _first_mpi_use(module):
        yield Finding(node, f"This {problem}", advice=True)
    for other in module.program.imported:
        # A file that imports Horovod gets its own finding.
        if not horovod_imports(other) and (node := _first_mpi_use(other)):
            yield Finding(_first_import(module), f"{_name(other)}:{node.lineno} {problem}", advice=True)


def _first_mpi_use(module: Module) -> ast.alias | ast.Constant | None:
    """Returns an import of mpi4py, or a string such as "OMPI_COMM_WORLD_RANK"."""
    for alias in module.nodes(ast.alias):
        if "mpi4py" in module.import_target(alias):
            return alias
    for literal in module.nodes(ast.Constant):
        if isinstance(literal.value, str) and re.fullmatch(_MPI_VARIABLE, literal.value):
            return literal
    return None


def _name(module: Module) -> str:
    return shown(module.path) if module.path else "this file"
