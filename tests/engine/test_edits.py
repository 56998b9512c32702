import ast

import pytest

from npumigrate.engine.edits import Splice, Unfixable
from npumigrate.engine.fix import Fix
from npumigrate.frameworks.names import new_project
from npumigrate.report.alignment import changes
from npumigrate.source.text import Source


def edited(code, change):
    module = new_project().module_of(Source(code), None)
    return Splice(code, change(Fix(module), module).edits()).text


def named(module, name):
    return next(node for node in module.nodes(ast.Name) if node.id == name)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f()", "f(k=1)"),
        ("f(a,)", "f(a, k=1,)"),
        ("f( (a) )", "f( (a), k=1 )"),
        ("f(*a, **b)", "f(*a, k=1, **b)"),
        ("f(a,\r\n  b)", "f(a,\r\n  b,\r\n  k=1)"),
        ("f(\n    a,  # one\n)", "f(\n    a,  # one\n    k=1,\n)"),
        ("f(\n    a  # one\n)", "f(\n    a,  # one\n    k=1\n)"),
        ("f(  # none\n)", "f(  # none\nk=1)"),
        ("f(\r\ta,\r\tb\r)", "f(\r\ta,\r\tb,\r\tk=1\r)"),
        ("f(a, \\\n  b)", "f(a, \\\n  b, k=1)"),
        ("x = (g\n  .f('中', 0777))", "x = (g\n  .f('中', 0777, k=1))"),
    ],
)
def test_add_argument(before, after):
    assert edited(before, lambda fix, module: fix.add_argument(module.nodes(ast.Call)[0], "k", "1")) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(x)", "f()"),
        ("f(x, a)", "f(a)"),
        ("f(a, k=x)", "f(a)"),
        ("f(a, x, b)", "f(a, b)"),
        ("f(\n    a,\n    k=x,\n)", "f(\n    a,\n)"),
        ("f(a,\n  k=x)", "f(a)"),
        ("f(a,  # one\n  x,  # two\n  b)", "f(a,  # one\n  # two\n  b)"),
    ],
)
def test_remove_argument(before, after):
    assert (
        edited(before, lambda fix, module: fix.remove_argument(module.nodes(ast.Call)[0], named(module, "x"))) == after
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\nx\nb\n", "a\nb\n"),
        ("if a:\n    x  # why\n", "if a:\n    pass  # why\n"),
        ("if a:\n    x  # why\n    b\n", "if a:\n    # why\n    b\n"),
        ("a; x; b", "a; pass; b"),
    ],
)
def test_remove_statement(before, after):
    assert edited(before, lambda fix, module: fix.remove(module.statement(named(module, "x")))) == after


def test_inserted_blocks_take_the_files_indentation():
    def insert(fix, module):
        return fix.insert_after(module.statement(named(module, "x")), ["if b:", "    c"])

    assert edited("if a:\r\n\tx  # why", insert) == "if a:\r\n\tx  # why\r\n\tif b:\r\n\t\tc"
    with pytest.raises(Unfixable):
        edited("if a: x", insert)


def test_wraps_nest_around_an_added_argument():
    def change(fix, module):
        call = module.nodes(ast.Call)[0]
        return fix.add_argument(call, "k", "1").wrap(named(module, "x"), "inner(", ")").wrap(call, "outer(", ")")

    assert edited("f(x)", change) == "outer(f(inner(x), k=1))"


def test_a_replaced_line_is_not_taken_for_a_moved_block():
    block = ["b", "c", "d"]
    assert list(changes(["a", *block, "a", *block], ["new", *block, "a", *block])) == [(0, 1, 0, 1)]
