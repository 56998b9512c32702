"""Nodes across the copies of a file, and results that are kept with a module."""

import ast

from analysing import parse

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.identity import original_node


def edit(module, old, new):
    """A copy of a module with one piece of text replaced."""
    start = module.source.text.index(old)
    edited = parse(module.source.text.replace(old, new, 1))

    def to_original(offset):
        if offset < start:
            return offset
        return None if offset < start + len(new) else offset - len(new) + len(old)

    edited.original, edited.to_original = module, to_original
    return edited


def originals(module, kind):
    return [original_node(module, node) for node in module.nodes(kind)]


def test_moved_calls_are_the_same_and_added_ones_are_not():
    module = parse("pass\na().b()\n")
    edited = edit(module, "pass", "added()\n")
    assert originals(edited, ast.Call) == [edited.nodes(ast.Call)[0], *module.nodes(ast.Call)]


def test_a_call_stays_the_same_when_its_function_is_replaced():
    module = parse("tf.RunConfig(1)\n")
    assert originals(edit(module, "tf.RunConfig", "NPURunConfig"), ast.Call) == module.nodes(ast.Call)


def test_a_function_stays_the_same_when_it_is_written_again():
    module = parse("def f(): pass\n")
    assert originals(edit(module, "def f(): pass", "def f(x): 1"), ast.FunctionDef) == module.nodes(ast.FunctionDef)


def test_a_result_is_kept_for_each_module_and_key():
    asked = []

    @per_module
    def find(module, key):
        asked.append(key)

    first, second = parse(""), parse("")
    for module, key in [(first, 1), (first, 2), (first, 1), (second, 1)]:
        find(module, key)
    assert asked == [1, 2, 1]
