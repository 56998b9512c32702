"""Where a file mentions a name, whether it calls it or not."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from npumigrate.semantics.bindings import MANY
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.scopes import Binding, start_of

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")


def mentions(module: Module, names: Collection[str]) -> list[tuple[ast.expr, str]]:
    """The expressions that are sure to be one of these canonical names, in the order of the file."""
    words = {name.rpartition(".")[2] for name in names}
    nodes = [node for word in sorted(words & module.reads_by_word.keys()) for node in reads_of(module, word)]
    found = [(node, name) for node in nodes if (name := module.resolve(node)) and name in names]
    return sorted(found, key=lambda item: start_of(item[0]))


def reads_of(module: Module, word: str) -> list[ast.expr]:
    """The names and attributes that are read under this word, or under a name that it was imported as."""
    return module.reads_by_word.get(word, [])


def readers(module: Module, name: str, binding: ast.AST) -> list[ast.expr]:
    """The places that may read what one assignment, parameter or def gives a name."""
    by_binding, of_every_binding = _readers_by_binding(module, name)
    reads = by_binding.get(binding, [])
    for nodes, shared_reads in of_every_binding:
        if binding in nodes:
            reads = sorted([*reads, *shared_reads], key=start_of) if reads else shared_reads
    return reads


@per_module
def _readers_by_binding(
    module: Module, name: str
) -> tuple[dict[ast.AST, list[ast.expr]], list[tuple[set[ast.AST], list[ast.expr]]]]:
    """The reads that may see very many bindings are listed once for all of those, which keeps this linear."""
    by_binding: dict[ast.AST, list[ast.expr]] = {}
    shared: dict[Binding, tuple[set[ast.AST], list[ast.expr]]] = {}
    for read in reads_of(module, name):
        if not isinstance(read, ast.Name) or read.id != name:
            continue
        found = module.bindings(name, read)
        if len(found) <= MANY:
            for binding in found:
                by_binding.setdefault(binding.node, []).append(read)
            continue
        if found[0] not in shared:
            shared[found[0]] = ({binding.node for binding in found}, [])
        shared[found[0]][1].append(read)
    return by_binding, list(shared.values())


def imported_by_name(module: Module, name: str) -> Iterator[tuple[Module, ast.expr]]:
    """The places in the importers of a file that read this word, as an attribute or as an imported name."""
    for other in module.program.direct_importers:
        for read in reads_of(other, name):
            bindings = other.bindings(read.id, read) if isinstance(read, ast.Name) else ()
            if not bindings or any(isinstance(binding.node, ast.alias) for binding in bindings):
                yield other, read


def words_in(text: str) -> set[str]:
    """The lower-case words of a name. `evalData_set` gives eval, data and set."""
    return {word.lower() for word in _WORD.findall(text)}
