"""Decides whether one script can run on several devices, and which edits its files need."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.frameworks.ranks import hccl_calls
from npumigrate.frameworks.training import gradient_sources, train_ops
from npumigrate.rule_api import Module, Obstacle, per_module
from npumigrate.semantics.signatures import last_name

from .edits import Edit
from .inputs import Input, batch_size_of, input_of
from .obstacles import STRATEGIES, check_program
from .trainers import files_of, trainers_of

_FOLDER_MAKERS = ("os.makedirs", "os.mkdir")
_REMOVERS = ("shutil.rmtree", "tensorflow.gfile.DeleteRecursively", "tensorflow.io.gfile.rmtree")
# The helper averages what these methods of an optimizer return.
_AVERAGED_METHODS = ("compute_gradients", "get_gradients")


class Plan(NamedTuple):
    script: Module
    edits: list[Edit]
    input: Input
    batch: str | None  # the batch size, as the script writes it
    uses_standalone_keras: bool

    @property
    def files(self) -> list[Module]:
        return [self.script, *(edit.module for edit in self.edits)]


def is_written_for_ranks(script: Module) -> bool:
    """Whether a program uses Horovod or HCCL. One that has our helpers inline does."""
    packages = ("horovod", "npumigrate_hccl")
    return any(not file.imported_packages.isdisjoint(packages) or hccl_calls(file) for file in files_of(script))


def has_strategy(script: Module) -> bool:
    return any(file.calls_named(name) for file in files_of(script) for name in STRATEGIES)


@per_module
def plan_of(script: Module) -> Plan:
    """Raises `Obstacle`."""
    files = files_of(script)
    check_program(script)
    kind, shards = input_of(script, trainers_of(script))
    edits = [*shards, *(edit for file in files for edit in (*_gradient_edits(file), *_folder_edits(file)))]
    uses_standalone_keras = any("keras" in file.imported_packages for file in files)
    return Plan(script, edits, kind, batch_size_of(files), uses_standalone_keras)


def _gradient_edits(module: Module) -> Iterator[Edit]:
    for op in train_ops(module):
        if not op.applies_gradients:
            continue
        sources = gradient_sources(module, op.call)
        if not sources:
            raise Obstacle(op.call, "The call that computes these gradients was not found", module)
        for source in sources:
            assert isinstance(source.node, ast.Call)
            name = last_name(source.node.func)
            if name == "gradient":
                raise Obstacle(source.node, "Gradients from a GradientTape cannot be averaged", source.module)
            if name not in _AVERAGED_METHODS:
                yield Edit(source.module, source.node, "averaged")


def _folder_edits(module: Module) -> Iterator[Edit]:
    for call in module.calls_to(_FOLDER_MAKERS):
        if len(call.args) < 3 and not any(item.arg == "exist_ok" for item in call.keywords):
            yield Edit(module, call.func, "exist_ok")
    for call in module.calls_to(_REMOVERS):
        yield Edit(module, call.func, "first_rank_only")
