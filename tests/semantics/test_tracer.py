"""What expressions may be, and that a long or wide trace never loses a session."""

import ast
import time

import pytest
from analysing import described, load, parse, probed
from migrating import migrate

TF = "import tensorflow as tf\n"
SESSION = "tensorflow.Session"

CASES = {
    "synonym": ("probe(tf.compat.v1.Session)", [SESSION]),
    "result": ("probe(tf.Graph().as_default)", ["tensorflow.Graph().as_default"]),
    "choice": ("probe(1 if a else 2 or 3)", [1, 2, 3]),
    "unpacking": ("a, b = 1, 2\nprobe(b)", [2]),
    "return": ("def f():\n    return 1\nprobe(f())", [1]),
    "arguments and default": ("def f(x=1):\n    probe(x)\nf(2)\nf()", [2, 1]),
    "hidden argument": ("def f(x=1):\n    probe(x)\nf(**more)", ["?"]),
    "instance attribute": ("class C:\n    def __init__(self, x):\n        self.x = x\nprobe(C(1).x)", [1]),
    "inherited from a library": ("class C(tf.Session): pass\nprobe(C().run)", ["tensorflow.Session().run"]),
    "property": ("class C:\n    @property\n    def x(self):\n        return 1\nprobe(C().x)", [1]),
    "getattr": ("probe(getattr(tf, 'Session'))", [SESSION]),
    "cycle": ("x = 1\nwhile a:\n    y = x\n    x = y\nprobe(x)", [1]),
    "only a cycle": ("def f():\n    return f()\nprobe(f())", ["?"]),
}


@pytest.mark.parametrize(("code", "expected"), CASES.values(), ids=CASES)
def test_values(code, expected):
    module = parse(TF + code)
    assert described(module.values(probed(module))) == expected


def lines(template, count):
    return "".join(template.format(n=n, next=n + 1) + "\n" for n in range(count))


SURE = {
    "alias": "make = tf.Session\nmake()",
    "renamed import": "from tensorflow import Session as make\nmake()",
    "attribute": "box.make = tf.Session\nbox.make()",
    "parameter": "def f(make):\n    make()\nf(tf.Session)",
    "returned": "def f():\n    return tf.Session\nf()()",
    "getattr": "getattr(tf, 'Session')()",
    "alias chain": "s0 = tf.Session\n" + lines("s{next} = s{n}", 2000) + "s2000()",
    "call chain": "def f0(s): s()\n" + lines("def f{next}(s): f{n}(s)", 500) + "f500(tf.Session)",
    "class chain": "class C0:\n    s = tf.Session\n" + lines("class C{next}(C{n}): pass", 200) + "C200.s()",
    "many callers that agree": "def f(make):\n    make()\n" + "f(tf.Session)\n" * 100,
}
POSSIBLE = {
    "last caller": "def f(make):\n    make()\n" + lines("f(tf.other{n})", 100) + "f(tf.Session)",
    "first binding": "make = tf.Session\n" + lines("if a: make = other{n}", 100) + "make()",
    "last binding": lines("if a: make = other{n}", 100) + "if a: make = tf.Session\nmake()",
    "later binding": "def f():\n    make()\n" + lines("make = other{n}", 100) + "make = tf.Session",
    "first store": "box.make = tf.Session\n" + lines("if a: box.make = other{n}", 100) + "box.make()",
    "last method": "class C:\n"
    + lines("    def f{n}(self): self.make = other{n}", 100)
    + "    def last(self): self.make = tf.Session\nC().make()",
    "in a loop": "while a:\n    make()\n" + lines("    if a: make = make.x{n}", 100) + "    if a: make = tf.Session",
}


@pytest.mark.parametrize("code", SURE.values(), ids=SURE)
def test_a_session_under_another_name_is_migrated(tmp_path, code):
    assert len(parse(TF + code).calls_to({SESSION})) == 1
    assert migrate(tmp_path, TF + code + "\n").changed


@pytest.mark.parametrize("code", POSSIBLE.values(), ids=POSSIBLE)
def test_a_session_among_many_values_is_reported(tmp_path, code):
    module = parse(TF + code)
    assert len(module.possible_calls_to({SESSION})) == 1
    assert module.calls_to({SESSION}) == []
    assert migrate(tmp_path, TF + code + "\n").of("session", "manual")


@pytest.mark.parametrize("export", ["make = tf.Session", "from tensorflow import Session as make"])
def test_a_name_given_in_another_file_is_found(tmp_path, export):
    files = {"main.py": "import middle\nmiddle.make()\n", "middle.py": "from lib import *\n", "lib.py": TF + export}
    assert len(load(tmp_path, files, "main.py").calls_to({SESSION})) == 1


def test_only_calls_with_the_asked_name_are_resolved():
    module = parse(TF + "tf.constant(1)\ntf.Session()\n")
    assert len(module.calls_to({SESSION})) == 1
    assert module.calls_named("constant")[0].func not in module.traced


@pytest.mark.parametrize(
    "code", ["Mine()", "make = Mine\nmake()", "class B(Mine):\n    @classmethod\n    def new(cls): cls()"]
)
def test_calls_of_subclasses(code):
    assert len(parse(TF + "class Mine(tf.Session): pass\nclass Plain: pass\nPlain()\n" + code).class_calls) == 1


def test_a_shortened_list_of_values_has_an_unknown_one():
    module = parse("def f(x):\n    probe(x)\n" + "f(True)\n" * 100 + "f(False)\n")
    assert "?" in described(module.values(probed(module)))


def test_a_very_long_name_is_unknown():
    module = parse(TF + "x = tf.zeros(1)\n" + "x = x.method()\n" * 100 + "probe(x)\n")
    assert described(module.values(probed(module))) == ["?"]


def test_a_dataset_with_twenty_optional_steps_is_still_sure():
    module = parse(TF + "x = tf.data.Dataset.range(1)\n" + lines("if a: x = x.step{n}()", 20) + "probe(x)\n")
    assert all(name.startswith("tensorflow.data.") for name in described(module.values(probed(module))))


def test_arguments_are_followed_through_any_number_of_importers(tmp_path):
    files = {f"m{n + 1}.py": f"import m{n}\ndef f(x):\n    m{n}.f(x)\n" for n in range(10)}
    files |= {"m0.py": "def f(x):\n    probe(x)\n", "main.py": "import m10\nm10.f(7)\n"}
    module = load(tmp_path, files, "m0.py")
    assert described(module.values(probed(module))) == ["?"]
    assert described(module.values(probed(module), everywhere=True)) == [7]


@pytest.mark.parametrize(
    ("start", "step"),
    [
        ("", "if a:\n    x = x.map(f)\nelse:\n    x = x.batch(2)"),
        ("", "if a: x = x.step{n}()"),
        ("while a:\n", "    if a: x = x.map(f)"),
        ("box.x = x\n", "if a: box.x = box.x.map(f)"),
        ("class C:\n", "    def f{n}(self): self.x = self.x.map(f) or x"),
        ("", "class C{n}:\n    def run(self, f): f()\nC{n}().run(x)"),
    ],
)
def test_time_grows_in_step_with_the_file(start, step):
    def seconds(count):
        module = parse(TF + "x = tf.data.Dataset.range(1)\n" + start + lines(step, count))
        began = time.process_time()
        for call in reversed(module.nodes(ast.Call)):
            module.values(call.func)
        return time.process_time() - began

    assert seconds(800) < 20 * max(seconds(100), 0.01)
