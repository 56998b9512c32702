"""Parsed modules for tests of the analysis."""

import ast
import textwrap

from migrating import write_project

from npumigrate.frameworks.names import new_project
from npumigrate.source.text import Source


def parse(code):
    return new_project().module_of(Source(textwrap.dedent(code).lstrip("\n")), None)


def load(folder, files, name):
    write_project(folder, files)
    return new_project().load(folder.resolve() / name)


def probed(module):
    """The argument of the file's `probe(...)`."""
    return module.calls_named("probe")[0].args[0]


def described(values):
    """Each value as its library name, its literal, or "?"."""
    return [value.name or (value.node.value if isinstance(value.node, ast.Constant) else "?") for value in values]
