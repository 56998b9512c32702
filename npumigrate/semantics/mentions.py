"""Where a file mentions a library name, called or not, and which files run in one program with it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from npumigrate.semantics.entry import is_main_guard
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import start_of

_MOST_IMPORTERS = 64
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")


def mentions(module: Module, names: Collection[str]) -> list[tuple[ast.expr, str]]:
    """The expressions that are sure to be one of these canonical names, in the order of the file."""
    spelt = _by_last_word(module)
    nodes = [node for word in {name.rpartition(".")[2] for name in names} for node in spelt.get(word, ())]
    found = [(node, name) for node in nodes if (name := module.resolve(node)) and name in names]
    return sorted(found, key=lambda item: start_of(item[0]))


def reads_of(module: Module, word: str) -> list[ast.expr]:
    """The names and attributes that are read under this word, or under a name that it was imported as."""
    return _by_last_word(module).get(word, [])


def readers(module: Module, name: str, binding: ast.AST) -> list[ast.expr]:
    """The places that may read what one assignment, parameter or def gives a name."""
    key = (readers, name)
    if key not in module.memo:
        found: dict[ast.AST, list[ast.expr]] = {}
        for read in reads_of(module, name):
            if isinstance(read, ast.Name) and read.id == name:
                for source in module.bindings(name, read):
                    found.setdefault(source.node, []).append(read)
        module.memo[key] = found
    reads: list[ast.expr] = module.memo[key].get(binding, [])
    return reads


def imported_by_name(module: Module, name: str) -> Iterator[tuple[Module, ast.expr]]:
    """The places in the importers of a file that read this word, as an attribute or as an imported name."""
    for other in module.project.importers(module):
        for read in reads_of(other, name):
            bindings = other.bindings(read.id, read) if isinstance(read, ast.Name) else ()
            if not bindings or any(isinstance(binding.node, ast.alias) for binding in bindings):
                yield other, read


@per_module
def _by_last_word(module: Module) -> dict[str, list[ast.expr]]:
    renamed = {alias.asname: alias.name.rpartition(".")[2] for alias in module.nodes(ast.alias) if alias.asname}
    spelt: dict[str, list[ast.expr]] = {}
    for attribute in module.nodes(ast.Attribute):
        if type(attribute.ctx) is ast.Load:
            spelt.setdefault(attribute.attr, []).append(attribute)
    for name in module.nodes(ast.Name):
        if type(name.ctx) is ast.Load:
            for word in {name.id, renamed.get(name.id, name.id)}:
                spelt.setdefault(word, []).append(name)
    return spelt


def all_importers(module: Module) -> Iterator[Module]:
    """The files that import a module directly or not, nearest first."""
    modules = [module]
    for current in modules:
        for importer in module.project.importers(current):
            if len(modules) <= _MOST_IMPORTERS and all(importer.path != seen.path for seen in modules):
                modules.append(importer)
                yield importer


def relatives(module: Module) -> Iterator[Module]:
    """A file, then what it imports, then what imports it."""
    yield module
    yield from (imported for _, imported in module.project.reachable(module))
    yield from all_importers(module)


def is_conditional(module: Module, node: ast.AST) -> bool:
    """Whether a condition other than the main guard stands around a node."""
    return not all(is_main_guard(branch) for branch, _ in module.branches(node))


def words_in(text: str) -> set[str]:
    """`evalData_set` has eval, data and set."""
    return {word.lower() for word in _WORD.findall(text)}
