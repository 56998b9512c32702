"""Scopes, and which bindings of a name a use sees."""

import pytest
from analysing import parse, probed

from npumigrate.semantics.bindings import MANY
from npumigrate.semantics.mentions import readers

CASES = {
    "the last one wins": ("x = 1\nx = 2\nprobe(x)\nx = 3", [2]),
    "a condition keeps the earlier one": ("x = 1\nif a:\n    x = 2\nprobe(x)", [1, 3]),
    "the other branch is not seen": ("x = 1\nif a:\n    x = 2\nelse:\n    probe(x)", [1]),
    "both sides of an if hide the earlier one": ("x = 1\nif a: x = 2\nelif b: x = 3\nelse: x = 4\nprobe(x)", [2, 3, 4]),
    "an elif without else does not": ("x = 1\nif a: x = 2\nelif b: x = 3\nprobe(x)", [1, 2, 3]),
    "nor does a loop on one side": ("x = 1\nif a: x = 2\nelse:\n    for x, y in b: pass\nprobe(x)", [1, 2, 4]),
    "a with block always runs": ("x = 1\nwith a:\n    x = 2\nprobe(x)", [3]),
    "a try block may stop early": ("x = 1\ntry:\n    x = 2\nexcept E:\n    probe(x)", [1, 3]),
    "a loop brings a later one back": ("x = 1\nfor i in a:\n    probe(x)\n    x = 2\nx = 3", [1, 4]),
    "unless the loop rebinds first": ("for i in a:\n    x = 1\n    probe(x)\n    x = 2", [2]),
    "a function may run after any later one": ("x = 1\ndef f():\n    probe(x)\nx = 2", [1, 4]),
    "a parameter hides a global": ("x = 1\ndef f(x):\n    probe(x)", [2]),
    "a default belongs to the outer scope": ("x = 1\ndef f(\n    x=probe(x)): pass", [1]),
    "a method does not see its class's names": ("x = 1\nclass C:\n    x = 2\n    def f(self):\n        probe(x)", [1]),
    "a class body reads the outer name first": ("x = 1\nclass C:\n    probe(x)\n    x = 2", [1]),
    "a comprehension has its own scope": ("x = 1\n[x for x in a]\nprobe(x)", [1]),
    "global binds from inside": ("x = 1\nprobe(x)\ndef f():\n    global x\n    x = 2", [1, 5]),
    "nonlocal reaches the outer function": (
        "def f():\n    x = 1\n    def g():\n        nonlocal x\n        probe(x)",
        [2],
    ),
    "an unbound name": ("probe(x)", []),
}


@pytest.mark.parametrize(("code", "lines"), CASES.values(), ids=CASES)
def test_lines_that_bind_a_name(code, lines):
    module = parse(code)
    assert [binding.node.lineno for binding in module.bindings("x", probed(module))] == lines


@pytest.mark.parametrize("count", [MANY - 1, MANY, MANY + 1, 10 * MANY])
@pytest.mark.parametrize("template", ["x = 0\n{}probe(x)\n", "x = 0\ndef f():\n    probe(x)\n{}"])
def test_no_binding_is_lost_among_many(template, count):
    module = parse(template.format("if a: x = 1\n" * count))
    found = module.bindings("x", probed(module))
    assert len(found) == count + 1
    assert readers(module, "x", found[0].node) == [probed(module)]


def test_many_bindings_do_not_blur_one_that_always_runs():
    module = parse("if a: x = 1\n" * 100 + "x = 2\nprobe(x)\n")
    assert [binding.node.lineno for binding in module.bindings("x", probed(module))] == [101]
