import ast
from textwrap import dedent

import pytest

from npumigrate.frameworks.names import new_project
from npumigrate.semantics import call_graph


@pytest.fixture
def load(tmp_path):
    """Writes some files, and returns the module of `main.py`."""

    def load(main, **others):
        (tmp_path / ".git").mkdir(exist_ok=True)
        for name, text in {"main": main, **others}.items():
            (tmp_path / f"{name}.py").write_text(dedent(text))
        return new_project().load((tmp_path / "main.py").resolve())

    return load


def function(module, name):
    return next(node for node in module.nodes(ast.FunctionDef) if node.name == name)


def last_call(module):
    return module.tree.body[-1].value


DEFINITIONS = """\
import functools
import tensorflow as tf
from absl import app
import lib
def main(argv): pass
def work(a, b, *, c=0): pass
class Base:
    def __init__(self, a, b): pass
    def __call__(self, a, b): pass
    def method(self, a, b): pass
    @staticmethod
    def static(a, b): pass
    @classmethod
    def make(cls, a, b): pass
class Child(Base): pass
child = Child(0, 0)
alias = work
"""


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("work(1, 2)", "work"),
        ("work(b=2, a=1)", "work"),
        ("alias(1, 2)", "work"),
        ("Child(1, 2)", "__init__"),
        ("child(1, 2)", "__call__"),
        ("child.method(1, 2)", "method"),
        ("Base.method(child, 1, 2)", "method"),
        ("child.static(1, 2)", "static"),
        ("Base.make(1, 2)", "make"),
        ("functools.partial(work, 1)(2)", "work"),
        ("functools.partial(functools.partial(child.method), 1)(2)", "method"),
        ("lib.helper(1, 2)", "helper"),
    ],
)
def test_a_call_runs_its_function_and_binds_its_arguments(load, code, name):
    module = load(DEFINITIONS + code, lib="def helper(a, b): pass")
    (edge,) = call_graph.callees(module, last_call(module))
    assert edge.function.name == name
    assert edge.argument(edge.function.args.args[-1]).value == 2


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("tf.app.run()", "main"),
        ("tf.compat.v1.app.run(argv=[])", "main"),
        ("tf.app.run(None)", "main"),
        ("tf.app.run(work)", "work"),
        ("app.run(main=work)", "work"),
    ],
)
def test_a_runner_runs_the_function_that_it_is_given(load, code, name):
    module = load(DEFINITIONS + code)
    (edge,) = call_graph.callees(module, last_call(module))
    assert edge.function.name == name
    assert edge.argument(edge.function.args.args[0]) is None


@pytest.mark.parametrize("code", ["print(work)", "session.run()", "functools.partial(work, 1)", "unknown.method(1, 2)"])
def test_other_calls_run_nothing(load, code):
    module = load(DEFINITIONS + code)
    assert call_graph.callees(module, last_call(module)) == []


def test_a_partial_of_itself_ends(load):
    module = load("from functools import partial\ndef f(): pass\nfor i in x:\n    f = partial(f, i)\nf()")
    assert [edge.function.name for edge in call_graph.callees(module, last_call(module))] == ["f"]


def test_callers_are_traced_and_references_are_matched_by_name(load):
    module = load(
        """\
        def work(a): pass
        work(1)
        other = work
        other(2)
        def unrelated(work): work(0)
        """,
        user="import functools, main\nmain.work(3)\nfunctools.partial(main.work, 4)\nthing.work(5)",
    )
    work = function(module, "work")
    (parameter,) = work.args.args
    assert [edge.argument(parameter).value for edge in call_graph.callers(module, work)] == [1, 2, 3]
    passed = [reference.argument(parameter) for reference in call_graph.references(module, work)]
    assert [given and given.value for given in passed] == [1, None, 3, 4, 5]


def test_the_calls_of_a_body_come_in_running_order(load):
    module = load("@decorate()\ndef f(x=default()):\n    outer(inner())\n    def g(): hidden()\n    last()")
    assert [call.func.id for call in call_graph.calls_in(module, function(module, "f"))] == ["inner", "outer", "last"]
    assert [call.func.id for call in call_graph.calls_in(module, module.tree)] == ["decorate", "default"]


def test_a_run_enters_each_function_once(load):
    module = load("def f():\n    a()\n    f()\ndef g(): b()\nf()\nif x: g()\nf()")
    found = [(call.func.id, is_sure) for call, is_sure in call_graph.calls_in_running_order(module)]
    assert found == [("f", True), ("a", True), ("f", True), ("g", False), ("b", False), ("f", True)]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("probe()", True),
        ("if probe(): pass", True),
        ("probe() or x", True),
        ("if __name__ == '__main__': probe()", True),
        ("for i in x:\n  with y: probe()", True),
        ("def f(): probe()\ndef g(): f(); g()\ng()", True),
        ("import tensorflow as tf\ndef main(_): probe()\ntf.app.run()", True),
        ("import tensorflow as tf\ndef run(_): probe()\ntf.app.run(run)", True),
        ("class A:\n  def __init__(self): self.go()\n  def go(self): probe()\nA()", True),
        ("def f(): probe()\nif x: f()\nf()", True),
        ("if x: probe()", False),
        ("x or probe()", False),
        ("probe() if x else 0", False),
        ("f = lambda: probe()", False),
        ("try: pass\nexcept E: probe()", False),
        ("if __name__ == '__main__': pass\nelse: probe()", False),
        ("def main(): probe()", False),
        ("def f(): probe(); g()\ndef g(): f()", False),
        ("def f(): probe()\ndef g(): f()\nif x: g()", False),
        ("def f(): probe()\ndef g(): pass\n(f if x else g)()", False),
    ],
)
def test_always_runs(load, code, expected):
    module = load(code)
    assert call_graph.always_runs(module, module.calls_named("probe")[0]) is expected


def test_there_is_no_limit_to_the_depth_of_calls(load):
    chain = "".join(f"def f{n}(): f{n + 1}()\n" for n in range(2000))
    module = load(f"{chain}def f2000(): probe()\nf0()")
    (probe,) = module.calls_named("probe")
    assert call_graph.always_runs(module, probe)
    assert list(call_graph.calls_in_running_order(module))[-1] == (probe, True)
