"""Decides which of the job arguments --data_url and --train_url each version of the script gets."""

from __future__ import annotations

import ast
import itertools
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from npumigrate.semantics.module import Module
from npumigrate.verify.sources import names_in, strings_in
from npumigrate.verify.versions import Versions

OUR_BUCKET = "obs://npumigrate-verify/"
JOB_URLS = {"data_url": OUR_BUCKET + "data/", "train_url": OUR_BUCKET + "output/"}
_OBS_URL = re.compile(r"(obs|s3)://\w")


@dataclass(frozen=True)
class ScriptArguments:
    reference: tuple[str, ...]
    migrated: tuple[str, ...]
    # The local folders that the user gave as job URLs, where only the migrated script knows the argument.
    local_urls: tuple[str, ...]


def job_arguments(versions: Versions, args: Sequence[str], cwd: Path, may_invent: Collection[str]) -> ScriptArguments:
    """Remove the job arguments that the original does not know, and add made-up URLs for the migrated script.

    A URL is made up only for the names in `may_invent`, and only if neither the user nor the code gives one.
    """
    reference, migrated = list(args), list(args)
    local_urls = []
    modules = versions.migrated_modules.values()
    for name, url in JOB_URLS.items():
        if not _added_by_migration(versions, name):
            continue
        reference = _without(reference, name)
        given = argument_value(args, name)
        if given and "://" not in given:
            local_urls.append(os.path.normpath(cwd / given))
        block = versions.staging_block
        needs_a_url = f"--{name}" in block.job_options if block else _needs_a_url(modules, name)
        if given is None and name in may_invent and needs_a_url:
            migrated.append(f"--{name}={url}")
    return ScriptArguments(tuple(reference), tuple(migrated), tuple(local_urls))


def argument_value(args: Sequence[str], name: str) -> str | None:
    """Return the value of `--name VALUE` or `--name=VALUE`."""
    words = [part for arg in args for part in arg.split("=", 1)]
    return dict(itertools.pairwise(words)).get(f"--{name}")


def _without(args: list[str], name: str) -> list[str]:
    flag = f"--{name}"
    value_positions = {index + 1 for index, arg in enumerate(args) if arg == flag}
    return [arg for index, arg in enumerate(args) if index not in value_positions and arg.partition("=")[0] != flag]


def _added_by_migration(versions: Versions, name: str) -> bool:
    if versions.original is None:
        block = versions.staging_block
        return block is not None and (block.is_edited or name in block.names)
    if any(_knows(module.tree, name) for module in versions.original.modules):
        return False
    if versions.staging_block:
        return True
    return any(_knows(module.tree, name) for module in versions.migrated_modules.values())


def _needs_a_url(modules: Iterable[Module], name: str) -> bool:
    is_used = False
    for module in modules:
        if _has_url_in_code(module, name):
            return False
        is_used = is_used or _uses(module.tree, name)
    return is_used


def _uses(tree: ast.AST, name: str) -> bool:
    """Whether the code has `args.data_url`, a variable `data_url`, or `options["data_url"]`."""
    return any(found == name for found, _ in names_in(tree)) or name in strings_in(tree)


def _knows(tree: ast.AST, name: str) -> bool:
    """Whether the code uses the argument, or declares it as in `add_argument("--data_url")`."""
    return _uses(tree, name) or any(text.lstrip("-").rstrip("=") == name for text in strings_in(tree))


def _has_url_in_code(module: Module, name: str) -> bool:
    """Recognises `data_url = "obs://bucket/data"` and `add_argument("--data_url", default="obs://bucket/data")`."""
    for constant in module.nodes(ast.Constant):
        if isinstance(constant.value, str) and _OBS_URL.match(constant.value):
            statement = module.statement(constant)
            if isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr) and _knows(statement, name):
                return True
    return False
