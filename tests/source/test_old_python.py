import ast

import pytest
from migrating import migrate

from npumigrate.source.parsing import Dialect
from npumigrate.source.text import Source

PYTHON2 = (
    "print 'a', f(x)",
    "print >>log, 0777, f(x),",
    "if a: print '中'; f(x)",
    "exec code in a, f(x)",
    "y = `a` <> 10L + f(x)",
    "raise Error, f(x)",
    "try: pass\nexcept (A, B), error: f(x)",
    "def g((a, b), c=ur'\\u'): f(x)",
    "y = lambda (a, b): f(x)",
    "y = [a for a in 1, f(x)]",
    "path = 'C:\\Users\\new' + f(x)",
    "y = rpc.False, 0xFFLin f(x)",
    "if a:\n\tb\n        f(x)",
    "if a:\n        b\n\tf(x)",
)


@pytest.mark.parametrize("code", [*PYTHON2, "g(async=True, await=f(x))"])
def test_positions_point_into_the_original(code):
    source = Source(code + "\n")
    assert source.dialect is (Dialect.PYTHON2 if code in PYTHON2 else Dialect.PYTHON36)
    assert "f(x)" in [source.code(node) for node in ast.walk(source.tree) if isinstance(node, ast.Call)]


def test_python36_is_migrated_and_reported(tmp_path):
    result = migrate(tmp_path, "import tensorflow as tf\nsess = tf.Session()\nx.cuda(async=True)\n")
    assert result.code.endswith("sess = tf.Session(config=config)\nx.cuda(async=True)\n")
    assert [(note.line, "3.7" in note.message) for note in result.of("python-version", "manual")] == [(3, True)]


def test_gbk_with_no_coding_line_is_kept_and_reported(tmp_path):
    # The second byte of this character is a backslash.
    first = "import tensorflow as tf\nname = '淺'\n".encode("gbk")
    result = migrate(tmp_path, first + b"sess = tf.Session()\n")
    assert first.splitlines()[1] in result.path.read_bytes() and result.changed
    assert [note.line for note in result.of("file-encoding")] == [2]
