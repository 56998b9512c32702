"""Decides for all the Horovod files of one job at once, so that it never ends half converted."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.engine.registry import rules
from npumigrate.engine.runner import findings_of
from npumigrate.engine.suppression import is_file_suppressed, is_suppressed
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.horovod import horovod_imports, job_files, own_uses
from npumigrate.frameworks.imports import npu_imports
from npumigrate.frameworks.ranks import hccl_calls
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.entry import is_main_guard
from npumigrate.source.display import shell_word, shown

from .api import Unconvertible
from .conversion import conversion

_RULE = "horovod"
_MPI_VARIABLE = r"(?:OMPI_COMM_WORLD|PMIX?|HOROVOD)_(?:LOCAL_)?(?:RANK|SIZE)"
_ONE_DEVICE = "Rewrite that and run again, or migrate for one device with --ignore horovod."


class _Stop(NamedTuple):
    module: Module
    at: ast.AST
    reason: str


def findings(module: Module, settings: Settings) -> Iterator[Finding]:
    yield from _dynamic_imports(module)
    imports = horovod_imports(module)
    if not imports or _is_silenced(module) or _screened_by(module, settings):
        return
    job = job_files(module)
    users = [other for other in job if horovod_imports(other)]
    if ported := next(filter(_is_ported_by_hand, users), None) or _port_that_never_starts_it(module, job):
        if not all(is_for_another_device(module, alias) for alias in imports):
            where = "this file" if ported is module else _name(ported)
            message = f"Horovod stays, since {where} is already ported to the NPU. NPU runs must not reach it."
            yield Finding(imports[0], message, advice=True)
    elif stop := next(filter(None, (_stop_in(other, job, settings) for other in users)), None):
        yield _left_whole(module, stop)
    else:
        message = "Horovod becomes HCCL. Start one process a device, with RANK_ID, RANK_SIZE and RANK_TABLE_FILE set."
        yield Finding(imports[0], message + _differences(module), conversion(module, job), shown=True)
        yield from _not_selected(module, users[1:])
        yield from _needs_mpirun(module)


def _dynamic_imports(module: Module) -> Iterator[Finding]:
    for call in (*module.calls_named("import_module"), *module.calls_named("__import__")):
        name = call.args[0].value if call.args and isinstance(call.args[0], ast.Constant) else None
        if isinstance(name, str) and name.startswith(("horovod.tensorflow", "horovod.keras")):
            yield Finding(call, "Horovod is imported by name here. Make this an import statement, and run again.")


def _is_silenced(module: Module) -> bool:
    nodes = [*horovod_imports(module), *(use.node for use in own_uses(module).direct)]
    return is_file_suppressed(module, _RULE) or any(is_suppressed(module, _RULE, node) for node in nodes)


def _is_ported_by_hand(module: Module) -> bool:
    """People often keep Horovod for GPU runs, behind a flag or beside HCCL calls."""
    if not npu_imports(module):
        return False
    return bool(hccl_calls(module)) or all(_is_conditional(module, alias) for alias in horovod_imports(module))


def _port_that_never_starts_it(module: Module, job: list[Module]) -> Module | None:
    """A file with NPU code, in a job whose `hvd.init()` a person has taken out, leaving optional uses behind."""
    is_started = any(
        "def init_hccl" in other.source.text or (horovod_imports(other) and other.calls_named("init")) for other in job
    )
    is_optional = all(_is_conditional(module, alias) or module.function(alias) for alias in horovod_imports(module))
    return next(filter(npu_imports, job), None) if is_optional and not is_started else None


def _is_conditional(module: Module, alias: ast.alias) -> bool:
    return any(isinstance(node, ast.If | ast.Try) and not is_main_guard(node) for node in module.ancestors(alias))


def _screened_by(module: Module, settings: Settings) -> str | None:
    """Another rule that leaves the file alone, as for TensorFlow 2 code."""
    screens = (rule for rule in rules() if rule.phase is Phase.SCREEN and rule.name != _RULE)
    for rule in screens:
        if settings.wants(rule.name) and any(item.leave_file for item in findings_of(rule, module, settings)):
            return rule.name
    return None


def _stop_in(module: Module, job: list[Module], settings: Settings) -> _Stop | None:
    key = (_stop_in, settings, frozenset(job))
    if key not in module.memo:
        module.memo[key] = _find_stop(module, job, settings)
    stop: _Stop | None = module.memo[key]
    return stop


def _find_stop(module: Module, job: list[Module], settings: Settings) -> _Stop | None:
    first = horovod_imports(module)[0]
    if _is_silenced(module):
        return _Stop(module, first, "A comment there silences this rule")
    if screen := _screened_by(module, settings):
        return _Stop(module, first, f"The rule {screen} leaves that file alone")
    try:
        conversion(module, job)
    except Unconvertible as obstacle:
        return _Stop(obstacle.module or module, obstacle.at, str(obstacle))
    return None


def _left_whole(module: Module, stop: _Stop) -> Finding:
    if stop.module.path == module.path:
        return Finding(stop.at, f"{stop.reason}, so the file is left as it is. {_ONE_DEVICE}", leave_file=True)
    where = f"{_name(stop.module)}:{getattr(stop.at, 'lineno', 1)}"
    message = f"This file is left as it is, because {where} runs with it and must keep Horovod. {stop.reason}."
    return Finding(horovod_imports(module)[0], message, leave_file=True)


def _differences(module: Module) -> str:
    members = {use.member for use in own_uses(module).direct}
    notes = {
        "Compression.fp16": " Gradients are no longer compressed to fp16 on their way.",
        "Adasum": " Asking for Adasum, which HCCL lacks, is now an error.",
        "allgather": " HCCL's allgather needs the same shape on every rank.",
    }
    return "".join(note for member, note in notes.items() if member in members)


def _needs_mpirun(module: Module) -> Iterator[Finding]:
    """Without its launcher such code sees a job of one, and each rank trains a model of its own."""
    readers = [module, *(other for _, other in module.project.reachable(module) if not horovod_imports(other))]
    for reader in readers:
        nodes: list[ast.AST] = [item for item in reader.nodes(ast.alias) if "mpi4py" in reader.import_target(item)]
        nodes += [item for item in reader.nodes(ast.Constant) if re.fullmatch(_MPI_VARIABLE, str(item.value))]
        if nodes:
            where = "This" if reader is module else f"{_name(reader)}:{getattr(nodes[0], 'lineno', 1)}"
            message = (
                f"{where} relies on an MPI launcher. Start the job with mpirun, or use RANK_ID and RANK_SIZE there."
            )
            yield Finding(nodes[0] if reader is module else horovod_imports(module)[0], message, advice=True)


def _not_selected(module: Module, others: list[Module]) -> Iterator[Finding]:
    left = sorted(_name(other) for other in others if str(other.path) not in module.project.selected)
    if left:
        command = f"npumigrate {' '.join(map(shell_word, left))} --inplace"
        yield Finding(horovod_imports(module)[0], f"Other files of this job still use Horovod. Run: {command}")


def _name(module: Module) -> str:
    return shown(module.path) if module.path else "this file"
