"""Converted Python 2 prints the same on real Python 2.7 and 3.7 as the original does on 2.7."""

import json
import shutil
import subprocess
import sys
import textwrap

import pytest
from migrating import migrate, migrate_project, write_project

ONLY = {"select": ("python-version", "deprecated-import")}
HEAD = "import tensorflow\n"

PROGRAMS = {
    "print": r"""
        import sys
        print
        print "a", 1,
        print "b"
        print "line %d\n" % 1,
        print >>sys.stdout, "c", (1, 2)
        print >> sys.stdout
        print("%d" % 3)
        print ("%d items") % 4
        print ("a"), "b"
        print"x".upper()
        if 1: print 1; print [2]  # both
        print "long", \
            "line"
        print \
            -1
    """,
    "statements": r"""
        import sys
        space = {}
        exec "a = 1" in space
        exec "b = a + 1" in space, space
        print space["b"], `1`, `1, "a"`, 1 <> 2, 0777, 10L, 0xFFL, 00, [x for x in 1, 2]
        print "C:\Users\x41", len("\u4e2d"), len(ur"\d\u4e2d\\"), ur'\'' == u"\\'"
        for value in "text", ("two", 2):
            try:
                raise ValueError, "bad %s" % (value,)
            except (KeyError, ValueError), error:
                print error
        try:
            raise IOError, (2, "gone")
        except IOError,(number, text):
            print number, text
        try:
            try:
                raise KeyError, None
            except KeyError:
                raise ValueError, "again", sys.exc_info()[2]
        except ValueError, error: print error
        def area((width, (height, depth)), scale=1):
            "Doc."
            return width * height * depth * scale
        def first((a, b)): return a
        print area((2, (3, 4))), area.__doc__, first("xy")
        print sorted([(1, 9), (2, 0)], key=lambda (k, v): (v, dict(k=k)["k"])), (lambda(x): x)(1)
        def run(async=False):
            await = 2
            return async, await
        print run(async=True)
    """,
    "tabs": 'def f(x):\n\tif x:\n\t\treturn """a\n\tb"""\n        return 2\nprint(f(1))\nprint(f(0))\n',
    "builtins": r"""
        import sys
        reload(sys)
        sys.setdefaultencoding("utf-8")
        steps = xrange(3)
        print [i for i in xrange(2)], len(steps), reduce(lambda a, b: a + b, steps)
        print isinstance("a", basestring), isinstance(1, (int, long)), long("3"), unicode(3), unichr(65)
        print unicode("a", "utf-8"), "b".decode("utf-8"), cmp(1, 2), sys.maxint > 0
        print round(2.5), round(-0.5), round(2.4), round(0.49999999999999994), round(3)
        print file(__file__).readline().strip() != ""
    """,
    "lists": r"""
        import itertools
        table = {1: "a"}
        def show(d):
            print d.keys(), d.values()[0], d.items() + [0], d.has_key(1), not d.has_key(1 + 1), d.has_key(1) + 1
            print [k for k, v in d.iteritems()], sorted(d.itervalues()), d.iterkeys().next()
        show(table)
        for key in table.keys():
            del table[key]
        order = range(3)
        order.reverse()
        pairs = zip(order, map(str, order))
        print order, pairs, pairs, filter(None, order), range(2) * 2, filter(lambda c: c != "b", "abc")
        map(order.append, [7])
        order.sort(lambda a, b: b - a)
        print order, sorted(order, cmp=lambda a, b: cmp(a, b)), list(itertools.izip("a", "b"))
        def count():
            yield 1
            raise StopIteration
        class Twice(object):
            left = 2
            def __iter__(self):
                return self
            def next(self):
                if not self.left:
                    raise StopIteration
                self.left -= 1
                return self.left
            def __nonzero__(self): return False
        print list(count()), count().next(), list(Twice()), Twice().next(), bool(Twice())
    """,
    "division": r"""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--batch-size", type=int, default=2)
        args = parser.parse_args()
        class Data(object):
            def __init__(self):
                self.size = 9
            def half(self):
                return self.size / 2
        def third(n):
            return n / 3
        size, rate = 7, 1.0
        size /= 2
        print size, len("abcde") / args.batch_size, -7 / 2, rate / 2, Data().half(), third(10), 2 ** -1 / 2
        for i in range(2):
            print (i + 4) / (1 + 1)
        total = 1
        total += 0.5
        print total / 2
    """,
    "modules": r"""
        import os, Queue, urllib2, urllib
        import cPickle as pickle
        from StringIO import StringIO
        from urlparse import (urlparse,  # both
            urljoin)
        from itertools import (imap,
            izip)
        import ConfigParser
        print Queue.Queue().empty(), urllib.quote("a b"), urllib2.HTTPError.__name__, StringIO("x").read()
        print urlparse("s://a/b").path, urljoin("a/", "b"), ConfigParser.RawConfigParser().sections()
        with open("new.pkl", "w") as out:
            pickle.dump([1], out)
        print pickle.load(open("new.pkl")), len(pickle.loads(b"S'\\xff\\xfe'\n."))
    """,
    "inside try": r"""
        model_version = 2
        try:
            for i in xrange(1):
                if model_version == 2:
                    print xrange(2)[1], 7 / 2
        except Exception:
            print "failed"
        try:
            print {1: 2}.keys()[0]
        except:
            print "failed"
    """,
    "no old syntax": "for i in xrange(2):\n    print(map(str, [i, 3 / 2]))\n",
}


@pytest.fixture(scope="module")
def libraries(runtime, tmp_path_factory):
    """six, and an empty module in place of TensorFlow, which these programs only import."""
    folder = tmp_path_factory.mktemp("libraries")
    shutil.copy(output(runtime.python, "-c", "import six; print(six.__file__)").strip(), folder)
    (folder / "tensorflow.py").touch()
    return folder


def output(python, *arguments, cwd=None, path=""):
    result = subprocess.run(
        [python, "-B", *arguments], cwd=cwd, env={"PYTHONPATH": str(path)}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def check_same(python27, runtime, libraries, tmp_path):
    def check(files):
        write_project(tmp_path / "old", files)
        expected = output(python27, "main.py", cwd=tmp_path / "old", path=libraries)
        results = migrate_project(tmp_path / "new", files, **ONLY)
        assert [note for result in results.values() for note in result.findings if note.blocking] == []
        for python in (python27, runtime.python):
            assert output(python, "main.py", cwd=tmp_path / "new", path=libraries) == expected, results["main.py"].code
        return results

    return check


@pytest.mark.tensorflow
@pytest.mark.parametrize("name", PROGRAMS)
def test_same_output(name, check_same):
    check_same({"main.py": HEAD + textwrap.dedent(PROGRAMS[name])})


@pytest.mark.tensorflow
def test_packages_and_libraries(check_same):
    results = check_same(
        {
            "main.py": HEAD + "import net.model, flat\nprint net.model.size(), net.VALUE, flat.pairs(), net.tool.NAME",
            "flat.py": "import both\ndef pairs():\n    return zip('a', 'b'), 7 / 2\n",
            "both.py": "from __future__ import division\nimport six\nhalf = 1 / 2\nlazy = zip('a', 'b')\n",
            "net/__init__.py": "from layers import VALUE\nimport tool\n",
            "net/layers.py": "VALUE = 3\n",
            "net/model.py": "import os, layers as parts, ops.pad\ndef size():\n    return parts.VALUE + ops.pad.N\n",
            "net/ops/__init__.py": "",
            "net/ops/pad.py": "N = 1\n",
            "net/tool.py": "import layers\nNAME = layers.VALUE\nif __name__ == '__main__':\n    pass\n",
            "unused.py": "print xrange(3)\n",
        }
    )
    assert not results["both.py"].changed and not results["unused.py"].changed
    assert [note.blocking for note in results["unused.py"].findings] == [False]
    assert "else:\n    import layers" in results["net/tool.py"].code


def test_a_script_inside_a_package_keeps_its_imports(tmp_path):
    files = {"__init__.py": "", "main.py": HEAD + "import a\nprint a.b.X\n", "a.py": "import b\n", "b.py": "X = 1\n"}
    results = migrate_project(tmp_path, files, **ONLY)
    assert "\nimport a\n" in results["main.py"].code and not results["a.py"].changed


def test_other_bytes_and_line_numbers_stay(tmp_path):
    old = "# coding: gbk\r\n'''淺'''\r\nimport tensorflow\r\n\x0c\r\nprint  '淺' ,1 # 注\r\nx = xrange( 2 )\r\nprint x"
    result = migrate(tmp_path, old.encode("gbk"), **ONLY)
    assert result.path.read_bytes().decode("gbk") == (
        "# coding: gbk\r\n'''淺'''\r\nfrom __future__ import print_function\r\nimport tensorflow\r\nimport six\r\n"
        "\x0c\r\nprint('淺' ,1) # 注\r\nx = six.moves.range( 2 )\r\nprint(x)"
    )
    assert [note.line for note in result.findings] == [5, 6]


def test_print_with_brackets_prints_no_tuple(tmp_path):
    code = migrate(tmp_path, HEAD + "print(1, 2)\nprint()\nprint 3\n", **ONLY).code
    assert code == "from __future__ import print_function\n" + HEAD + "print(1, 2)\nprint()\nprint(3)\n"


def test_notebook(tmp_path):
    sources = [
        "%matplotlib inline\n" + HEAD,
        "%%bash\nprint x",
        "!echo `date`\n%time print 1\nfor i in xrange(2): print i",
    ]
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": source} for source in sources]
    notebook = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 0})
    result = migrate_project(tmp_path, {"a.ipynb": notebook}, **ONLY)["a.ipynb"]
    assert ["".join(cell["source"]) for cell in json.loads(result.code)["cells"]] == [
        "from __future__ import print_function\n" + sources[0],
        sources[1],
        "!echo `date`\n%time print(1)\nfor i in range(2): print(i)",
    ]


@pytest.mark.parametrize(
    "code",
    [
        "d = {}\nk = d.keys()\nz = zip(k, range(3))\nprint(1 / 2, round(2.5), b''.decode('utf-8'))\n",
        "print(1) if tensorflow else None\nprint\n",
        "from six.moves import xrange\nimport six\nx = xrange(7 / 2), six.iteritems({})\n",
        "try:\n    xrange\nexcept NameError:\n    xrange = range\nx = xrange(3)\n",
        "import sys\nif sys.version_info[0] == 2:\n    import Queue\n    reload(sys)\n    text = unicode\nx = 1 / 2\n",
        "import pandas\ndef f(table):\n    return table.iteritems(), 1 / 2\nf(pandas.read_csv('a'))\n",
        "import tarfile\ntarfile.open('a').next()\n",
        "def f():\n    try:\n        yield 1\n        raise StopIteration\n    except StopIteration:\n        pass\n",
        "if tensorflow:\n\tx = 1\nif x:\n    y = '\\u4e2d'\n",
    ],
)
def test_correct_python_3_is_left_alone(code, tmp_path):
    result = migrate(tmp_path, HEAD + code, **ONLY)
    assert not result.changed and not result.findings


@pytest.mark.parametrize(
    "code", ["x = f'{1}'\nfor i in xrange(2): pass\n", "def unused():\n    for i in xrange(2): pass\n"]
)
def test_a_leftover_does_not_make_a_file_python_2(code, tmp_path):
    old = HEAD + code + "half = 1 / 2\n"
    assert migrate(tmp_path, old, **ONLY).code == old.replace("xrange", "range")


@pytest.mark.parametrize(
    "code", ["tensorflow.f(async=True)", "True = 1", "raise 'text', 1", "x = map(None, [1], [2])", "execfile('a.py')"]
)
def test_what_cannot_be_converted_is_reported(code, tmp_path):
    result = migrate(tmp_path, f"{HEAD}{code}\n", **ONLY)
    assert not result.changed and [(note.line, note.blocking) for note in result.findings] == [(2, True)]


@pytest.mark.parametrize(
    ("comment", "options"),
    [
        ("", {"ignore": ("python-version",)}),
        ("  # npumigrate: ignore[python-version]", {}),
        ("  # npumigrate: ignore-file[python-version]", {}),
    ],
)
def test_conversion_can_be_turned_off(comment, options, tmp_path):
    old = f"print 1{comment}\nprint xrange(1 / 2)\n"
    result = migrate(tmp_path, f"import tensorflow as tf\nsess = tf.Session()\n{old}", **options)
    assert result.code.endswith(f"sess = tf.Session(config=config)\n{old}") and not result.of("python-version")


def test_conversion_needs_no_cache_folder(tmp_path):
    write_project(tmp_path, {"main.py": HEAD + "print 1\n", "file": ""})
    environment = {"HOME": str(tmp_path / "file"), "XDG_CACHE_HOME": str(tmp_path / "file")}
    arguments = [sys.executable, "-m", "npumigrate", "main.py", "--inplace"]
    subprocess.run(arguments, cwd=tmp_path, env=environment, check=True, capture_output=True)
    assert (tmp_path / "main.py").read_text().endswith("print(1)\n")


def test_pickled_arrays_of_python_2_get_an_encoding(tmp_path):
    old = HEAD + "import numpy as np\nprint np.load('weights.npy').item()\n"
    assert """np.load('weights.npy', allow_pickle=True, encoding="latin1")""" in migrate(tmp_path, old).code


def test_a_half_converted_file(tmp_path):
    head = "from __future__ import print_function\n" + HEAD + "print(1, end='')\n"
    assert migrate(tmp_path, head + "print 1, 2\n", **ONLY).code == head + "print(1, 2)\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("row = i / size[1]\nimage[row * h : row * h + h]", "row = i // size[1]"),
        ("tensorflow.reshape(x, [-1, width / n])", "width // n"),
        ("pairs = n * (n - 1) / two\ntensorflow.reshape(x, shape=[-1, pairs])", "(n - 1) // two"),
        ("x.reshape([width / n, 2])", "width // n"),
        ("backend.reshape([a / b], shape)", "a / b"),
        ("tensorflow.reshape(tensor=[a / b], shape=[1])", "a / b"),
        ("range(int(steps / share))", "steps / share"),
        ("rate = a / b\nimage[int(rate) :]", "a / b"),
    ],
)
def test_a_division_whose_result_must_be_an_integer(old, new, tmp_path):
    assert new in migrate(tmp_path, f"{HEAD}print 1\n{old}\n", **ONLY).code


def test_a_pickle_in_a_text_file_shows_that_python_2_wrote_it(tmp_path):
    code = migrate(tmp_path, HEAD + "import pickle\npickle.load(open('a'))\n", **ONLY).code
    assert """pickle.load(open('a', "rb"), **python2_pickle_options())""" in code


def test_numpy_gets_a_list_even_without_a_sign_of_python_2(tmp_path):
    code = migrate(tmp_path, HEAD + "import numpy\nnumpy.array(map(int, words))\n", **ONLY).code
    assert "numpy.array(list(map(int, words)))" in code


def test_future_imports_alone_do_not_show_that_a_file_ran_on_python_3(tmp_path):
    helper = "from __future__ import division\ncolumn(words=map(str, numbers))\n"
    write_project(tmp_path, {"main.py": HEAD + "import helper\nprint 1\n", "helper.py": helper})
    subprocess.run([sys.executable, "-m", "npumigrate", ".", "--inplace"], cwd=tmp_path, capture_output=True)
    assert "list(map(str, numbers))" in (tmp_path / "helper.py").read_text()
