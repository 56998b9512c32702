"""What there is to say about the helper files of a migrated script."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.engine.finding import Finding
from npumigrate.engine.helper_text import HelperState
from npumigrate.engine.sharing import can_have_helpers, names_taken, state_beside, wants_helpers, with_needed
from npumigrate.engine.snippets import copies_in
from npumigrate.engine.suppression import is_file_suppressed, is_suppressed
from npumigrate.frameworks.helper_files import HELPERS, helper_imports
from npumigrate.semantics.module import Module
from npumigrate.staging.block import find_block

_FOR_STATE = {
    HelperState.MISSING: "Writes {name}.py beside this file, which imports it.",
    HelperState.OLDER: "Upgrades {name}.py, which this file imports.",
    HelperState.EDITED: (
        "{name}.py was edited, so it is left as it is and gets no upgrades. "
        "For the current version, delete it and run npumigrate again."
    ),
    HelperState.USERS_FILE: (
        "This file imports {name}, but the file of that name beside it is not npumigrate's, so that is left as it is. "
        "For npumigrate's own, rename it and run npumigrate again."
    ),
}


def needed_helpers(module: Module) -> list[str]:
    return with_needed(helper_imports(module)) if can_have_helpers(module) else []


def helper_findings(module: Module) -> Iterator[tuple[str, Finding]]:
    """Each finding with its rule. One that is not advice tells of a file that the run writes."""
    if not can_have_helpers(module):
        return
    for rule, finding in (*_for_imports(module), *_for_names_taken(module)):
        if not finding.advice or not (is_file_suppressed(module, rule) or is_suppressed(module, rule, finding.at)):
            yield rule, finding


def _for_imports(module: Module) -> Iterator[tuple[str, Finding]]:
    imports = helper_imports(module)
    for name in needed_helpers(module):
        at = next(aliases[0] for imported, aliases in imports.items() if name in with_needed([imported]))
        state = state_beside(module.original, name)
        if state is not HelperState.CURRENT:
            is_left = state in (HelperState.EDITED, HelperState.USERS_FILE)
            yield HELPERS[name].rule, Finding(at, _FOR_STATE[state].format(name=name), advice=is_left)


def _for_names_taken(module: Module) -> Iterator[tuple[str, Finding]]:
    if not wants_helpers(module):
        return
    for name, helper in HELPERS.items():
        if name in helper_imports(module) or not (at := _inline_code(module, helper.snippet)):
            continue
        if name in names_taken(module, name):
            message = (
                f"The helper code stays in this file, because the name {name}.py is taken by a file of yours. "
                "Rename that to share the code."
            )
            yield helper.rule, Finding(at, message, advice=True)


def _inline_code(module: Module, snippet_file: str) -> ast.AST | int | None:
    if snippet_file == "obs":
        block = find_block(module)
        return block.first_line if block else None
    return next(iter(copies_in(module, snippet_file)), None)
