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
from npumigrate.staging.block import Block
from npumigrate.staging.routes import usual_path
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
    if _job_moves_the_data(versions.staging_block, args):
        may_invent = ()
    for name, made_up_url in JOB_URLS.items():
        url = argument_value(args, name)
        own_folder = _own_folder(versions.staging_block, name)
        if url is None and name in may_invent and _takes_a_url(versions, name):
            url = made_up_url
            migrated.append(f"--{name}={url}")
        if own_folder and url and "://" in url:
            # The block gives the script this folder in place of the URL.
            reference = [*_without(reference, name), f"--{name}={own_folder}"]
        elif _added_by_migration(versions, name):
            reference = _without(reference, name)
            if url and "://" not in url:
                local_urls.append(os.path.normpath(cwd / url))
    return ScriptArguments(tuple(reference), tuple(migrated), tuple(local_urls))


def argument_value(args: Sequence[str], name: str) -> str | None:
    """Return the value of `--name VALUE` or `--name=VALUE`."""
    words = [part for arg in args for part in arg.split("=", 1)]
    return dict(itertools.pairwise(words)).get(f"--{name}")


def _without(args: list[str], name: str) -> list[str]:
    flag = f"--{name}"
    value_positions = {index + 1 for index, arg in enumerate(args) if arg == flag}
    return [arg for index, arg in enumerate(args) if index not in value_positions and arg.partition("=")[0] != flag]


def _job_moves_the_data(block: Block | None, args: Sequence[str]) -> bool:
    """Whether a job would give the data option a folder that the original does not get, so that local data is missed.

    The original may run without the option, as with `os.path.join(FLAGS.data_dir, "mnist")` and an empty default.
    """
    given = {arg.partition("=")[0] for arg in args}
    supplied: set[str] = set()
    downloaded: set[str] = set()
    for node in (node for statement in (block.statements if block else ()) for node in ast.walk(statement)):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.args:
            if node.func.id == "supply_option":
                supplied.update(strings_in(node.args[0]))
            elif node.func.id == "download":
                downloaded.update(strings_in(node.args[0]))
    return bool((supplied & downloaded) - given)


def _own_folder(block: Block | None, name: str) -> str | None:
    """Return "data" for a block with the step `download("data", "--data_url", own=True)`."""
    statements = block.statements if block else ()
    for node in (node for statement in statements for node in ast.walk(statement)):
        is_own = isinstance(node, ast.Call) and any(keyword.arg == "own" for keyword in node.keywords)
        if isinstance(node, ast.Call) and is_own and f"--{name}" in strings_in(node):
            return usual_path(node.args[0] if node.args else node.keywords[0].value)
    return None


def _takes_a_url(versions: Versions, name: str) -> bool:
    """Whether the migrated script would copy from or to a URL, if the job passed one."""
    block = versions.staging_block
    if block and f"--{name}" in block.job_options:
        return True
    if block and not block.is_edited:
        return False
    return _added_by_migration(versions, name) and _needs_a_url(versions.migrated_modules.values(), name)


def _added_by_migration(versions: Versions, name: str) -> bool:
    block, original = versions.staging_block, versions.original
    if block and f"--{name}" in block.job_options:
        is_declared = original is not None and any(_declares(module.tree, name) for module in original.modules)
        return not (is_declared or _own_folder(block, name))
    if original is None:
        return block is not None and block.is_edited
    if any(_knows(module.tree, name) for module in original.modules):
        return False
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
    return _uses(tree, name) or _declares(tree, name)


def _declares(tree: ast.AST, name: str) -> bool:
    """Recognises `add_argument("--data_url")` and `DEFINE_string("data_url", ...)`."""
    return any(text.lstrip("-").rstrip("=") == name for text in strings_in(tree))


def _has_url_in_code(module: Module, name: str) -> bool:
    """Recognises `data_url = "obs://bucket/data"` and `add_argument("--data_url", default="obs://bucket/data")`."""
    for constant in module.nodes(ast.Constant):
        if isinstance(constant.value, str) and _OBS_URL.match(constant.value):
            statement = module.statement(constant)
            if isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr) and _knows(statement, name):
                return True
    return False
