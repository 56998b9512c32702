"""Pickles: Python 3 needs a binary file, and cannot read the byte strings of Python 2 without an encoding."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Snippet
from npumigrate.semantics.signatures import argument

from .evidence import has_python2_habits, opens_text, pickle_calls

# The position of the file among the arguments of pickle's functions.
_FILE_POSITIONS = {"dump": 1, "load": 0, "Pickler": 0, "Unpickler": 0}
_NEEDS_BINARY = "On Python 3.7, which the NPU runtime needs, a pickle is binary."


def check(module: Module) -> Iterator[Finding]:
    yield from _text_files(module)
    for name in ("load", "loads"):
        for call in pickle_calls(module, name):
            if len(call.args) == 1 and not call.keywords and has_python2_habits(module):
                fix = Fix(module)
                options = fix.define(Snippet("python2", "python2_pickle_options"), call)
                fix.replace(call, call.func, "(", call.args[0], f", **{options}())")
                yield Finding(call, "Pickles that Python 2 wrote, such as NumPy arrays, now load on Python 3.", fix)


def _text_files(module: Module) -> Iterator[Finding]:
    openings: dict[ast.Call, None] = {}
    for name, position in _FILE_POSITIONS.items():
        for call in pickle_calls(module, name):
            file = argument(call, "file", position)
            for value in module.values(file) if file else ():
                if not isinstance(value.node, ast.Call) or not opens_text(value.module, value.node):
                    continue
                if value.module is module:
                    openings[value.node] = None
                else:
                    yield Finding(call, f'{_NEEDS_BINARY} Add "b" to the mode with which the file is opened.')
    for opening in openings:
        mode = argument(opening, "mode", 1)
        fix = Fix(module)
        if isinstance(mode, ast.Constant):
            letters = str(mode.value).replace("t", "").replace("U", "") or "r"
            quote = module.source.code(mode)[-1]
            fix.replace(mode, f"{quote}{letters}b{quote}")
        else:
            fix.add_argument(opening, "mode" if opening.keywords else None, '"rb"')
        yield Finding(opening, f"{_NEEDS_BINARY} So is this file now.", fix)
