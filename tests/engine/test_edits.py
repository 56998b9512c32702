import ast

import pytest

from npumigrate.engine.edits import Splice, Unfixable
from npumigrate.engine.fix import Fix
from npumigrate.frameworks.names import new_project
from npumigrate.report.hunks import changes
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


def first_call(module):
    return module.nodes(ast.Call)[0]


@pytest.mark.parametrize(
    ("before", "opening", "closing", "after"),
    [
        ("f(a)", "1.0 - ", "", "f(1.0 - a)"),
        ("f(a * b)", "1.0 - ", "", "f(1.0 - a * b)"),
        ("f(a - b)", "1.0 - ", "", "f(1.0 - (a - b))"),
        ("f(a if b else c)", "", " or d", "f((a if b else c) or d)"),
        ("f(a or b)", "", "[0]", "f((a or b)[0])"),
        ("f((yield))", "g(", ")", "f((g((yield))))"),
        ("f((a := b))", "g(", ")", "f((g((a := b))))"),
        ("f(a for a in b)", "g(", ")", "f(g((a for a in b)))"),
        ("f(0777 <> `a`)", "not ", "", "f(not 0777 <> `a`)"),
        ("f(a)", "g('kept_0', ", ")", "f(g('kept_0', a))"),
    ],
)
def test_wrapping_brackets_by_precedence(before, opening, closing, after):
    assert edited(before, lambda fix, module: fix.wrap(first_call(module).args[0], opening, closing)) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = f(a + b)", "y = a + b"),
        ("y = f(a + b) * 2", "y = (a + b) * 2"),
        ("y = (f(a + b)) * 2", "y = (a + b) * 2"),
        ("y = f(a if b else c).d", "y = (a if b else c).d"),
        ("y = f(a +\r\n      b)", "y = (a +\r\n      b)"),
        ("y = f(g(a,\n        b))", "y = g(a,\n        b)"),
        ("if c:\n\ty = f(a,  # why\n\t      2)", "if c:\n\t# why\n\ty = a"),
    ],
)
def test_unwrapping_keeps_the_meaning_and_the_comments(before, after):
    assert edited(before, lambda fix, module: fix.unwrap(first_call(module), first_call(module).args[0])) == after


OPERATIONS = [
    "{} if p else q", "p if {} else q", "p if q else {}", "lambda: {}", "{} or p", "p or {}", "{} and p", "not {}",
    "{} < p", "p in {}", "{} | p", "p ^ {}", "{} & p", "p << {}", "{} - p", "p - {}", "{} * p", "p % {}", "-{}",
    "{} ** p", "p ** {}", "{}.p", "{}[p]", "p[{}]", "{}(p)", "p({})", "p(*{})", "[*{}]", "{{**{}}}", "{}, p",
    "[p for p in {}]", "[p for p in q if {}]",
]  # fmt: skip


def tree_of(code):
    """`(a or b) or c` and `a or b or c` count as the same."""
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.BoolOp) and type(getattr(node.values[0], "op", None)) is type(node.op):
            node.values[:1] = node.values[0].values
    return ast.dump(tree)


@pytest.mark.parametrize("outer", OPERATIONS)
def test_every_pair_of_operations_keeps_its_tree(outer):
    for inner in (operation.format("r") for operation in OPERATIONS):
        expected = tree_of(f"y = {outer.format(f'({inner})')}")
        opening, closing = outer.format("@").split("@")
        wrapped = edited(f"y = {inner}", lambda fix, module: fix.wrap(module.tree.body[0].value, opening, closing))  # noqa: B023
        assert tree_of(wrapped) == expected, wrapped
        replaced = edited(f"y = {outer.format('x')}", lambda fix, module: fix.replace(named(module, "x"), inner))  # noqa: B023
        assert tree_of(replaced) == expected, replaced


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f((a, b))", "f([a, b])"),
        ("f((a,))", "f([a])"),
        ("f(a for a in b)", "f([a for a in b])"),
        ("f((a for a in b), c)", "f([a for a in b], c)"),
        ("f(zip(a, b))", "f(list(zip(a, b)))"),
    ],
)
def test_as_list(before, after):
    assert edited(before, lambda fix, module: fix.as_list(first_call(module).args[0])) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f(): pass", "def f(k=1): pass"),
        ("def f(**b): pass", "def f(k=1, **b): pass"),
        ("def f(a=(2), **b): pass", "def f(a=(2), k=1, **b): pass"),
        ("def f(a=g(2)  # why\n): pass", "def f(a=g(2), k=1  # why\n): pass"),
    ],
)
def test_add_parameter(before, after):
    assert edited(before, lambda fix, module: fix.add_parameter(module.tree.body[0], "k", "1")) == after
