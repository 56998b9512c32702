"""How a script's own options meet those of a ModelArts job."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import NamedTuple

from npumigrate.semantics.module import Module
from npumigrate.staging.block import find_block
from npumigrate.staging.paths.accesses import Access, Role
from npumigrate.staging.paths.folders import Folder, folder_of, spelled
from npumigrate.staging.paths.result import WalkResult
from npumigrate.staging.paths.values import OptionText
from npumigrate.staging.requests import DATA_URL, TRAIN_URL

# What ModelArts passes to every job. Scripts often define the last three themselves.
_JOB_OPTIONS = (DATA_URL, TRAIN_URL, "--init_method")
_COMMON_JOB_OPTIONS = ("--task_index", "--job_name", "--num_gpus")
_ARGUMENT_READERS = frozenset(("absl", "click", "configargparse", "docopt", "fire", "gflags", "sacred", "typer"))
_NAMES_A_PATH = re.compile(r"(dir|directory|path|folder|root|file|data|out|output|save|checkpoints?|logs?)$", re.I)
# Given None for a folder, these run without saving anything.
_OFF_WITHOUT_FOLDER = ("MonitoredTrainingSession", "Supervisor", "learning.train", "training.train")


class Hiding(NamedTuple):
    """The job's options that the script would refuse."""

    names: tuple[str, ...] = ()
    asks_argparse: bool = False  # the script may define some of them, which only its parser can tell


def hiding(module: Module, walk: WalkResult) -> Hiding:
    if module.source.is_notebook:
        return Hiding()
    if walk.is_complete and not (walk.reads_arguments or module.imported_packages & _ARGUMENT_READERS):
        return Hiding()
    names = tuple(name for name in (*_JOB_OPTIONS, *_COMMON_JOB_OPTIONS) if name not in walk.option_names)
    if walk.is_complete and not walk.computed_options:
        return Hiding(names)
    uses_argparse = any("argparse" in file.imported_packages for file in (module.original, *module.program.imported))
    if "add_argument" in walk.computed_options or (uses_argparse and not walk.is_complete):
        return Hiding(names, asks_argparse=True)
    return Hiding(tuple(name for name in names if name in _JOB_OPTIONS))


def folder_of_own_url(walk: WalkResult, name: str) -> Folder | None:
    """Returns the folder to hand to a script that uses its own --data_url or --train_url as a folder's path."""
    for access in walk.accesses:
        folder = folder_of(access) if _starts_with(access, name) else None
        if folder and (option := folder.option) and not option.is_parent:
            default = Folder(option.default or ())
            # Such defaults are often URLs, or paths on their author's machine.
            if option.default and default.is_below_start and not default.is_shared and "://" not in spelled(access):
                return default
            return Folder(("data/" if name == DATA_URL else "output/",))
    return None


def _starts_with(access: Access, name: str) -> bool:
    first = access.path[0]
    return isinstance(first, OptionText) and name in first.names


def is_read(module: Module, walk: WalkResult, name: str) -> bool:
    """Returns False for an option that the script only declares, as many do so that ModelArts can pass it."""
    attribute = walk.option_attributes.get(name)
    if attribute is None:
        return name in walk.option_names
    return any(_reads(file, attribute) for file in (module, *module.program.imported))


def _reads(module: Module, attribute: str) -> bool:
    keys = [node.slice for node in module.nodes(ast.Subscript)]
    keys += [argument for name in ("get", "getattr") for call in module.calls_named(name) for argument in call.args]
    reads = [key for key in keys if isinstance(key, ast.Constant) and key.value == attribute]
    block = find_block(module)
    return any(
        block is None or not block.first_line <= node.lineno <= block.last_line
        for node in (*reads, *module.reads_by_word.get(attribute, ()))
    )


def supplied(walk: WalkResult, inputs: Iterable[Folder], outputs: Iterable[Folder]) -> dict[str, str]:
    """Returns a value for each option that names one of these folders, and without which the script cannot run."""
    values = {}
    for option in _required(walk, outputs):
        values[option.names[0]] = "output/model" if option.is_parent else "output/"
    for option in _required(walk, inputs):
        if option.is_parent:  # it names a data file, which only the user can choose
            values.pop(option.names[0], None)
        else:
            values[option.names[0]] = "data/"
    return values


def _required(walk: WalkResult, folders: Iterable[Folder]) -> list[OptionText]:
    options = [folder.option for folder in folders if folder.option and not folder.option.default]
    return [option for option in options if _NAMES_A_PATH.search(option.names[0]) and _is_required(walk, option)]


def _is_required(walk: WalkResult, option: OptionText) -> bool:
    name = option.names[0]
    if name in walk.required_options:
        return True
    if name in walk.tested_options:
        return False
    return any(not _runs_without(access) for access in walk.accesses if _starts_with(access, name))


def _runs_without(access: Access) -> bool:
    """Recognises `args.prefix + "weights/a"` with an empty default, and `Supervisor(logdir=args.logdir)`."""
    option, *rest = access.path
    if not rest:
        return access.role is Role.RESUME and access.title in _OFF_WITHOUT_FOLDER
    is_empty = isinstance(option, OptionText) and option.default == ()
    return is_empty and isinstance(rest[0], str) and not rest[0].startswith("/")
