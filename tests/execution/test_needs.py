"""What is read from a program and its project before it runs, and from the exception that ends it."""

import pytest

from npumigrate.execution.crash_causes import crash_cause
from npumigrate.execution.invocation import Invocation
from npumigrate.execution.needs import ProgramImports
from npumigrate.execution.runtime.known_packages import known_packages, with_needs
from npumigrate.execution.runtime.pins import project_pins


@pytest.fixture
def read(tmp_path):
    def imports(files, *versions):
        for name, text in {".git/HEAD": "", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        script = tmp_path / next(iter(files))
        return ProgramImports(Invocation(script, None, (), script.parent), *versions)

    return imports


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"a.py": "import b, cPickle, gcn", "b.py": "print 'x'\nfrom sklearn import svm"}, ["scikit-learn"]),
        ({"a.py": "__import__('b')", "b.py": "def f():\n    import cv2"}, ["opencv-python-headless"]),
        ({"a.py": "import pandas as pd\npd.read_excel('a.xls')"}, ["pandas", "xlrd"]),
        ({"a.py": "import tensorflow as tf\ntf.contrib.opt.ScipyOptimizerInterface(1)"}, ["scipy"]),
        ({"a.py": "import progressbar", "progressbar.py": "", "other.py": "import tqdm"}, []),
        ({"a.py": "import gym\nGAME = 'LunarLander-v2'"}, ["box2d-py", "gym"]),
        ({"a.py": "GAME = 'LunarLander-v2'"}, []),
        ({"gym/a.py": "import gym", "gym/__init__.py": ""}, ["gym"]),
        ({"examples/a.py": "import tflearn", "tflearn/__init__.py": "import tqdm"}, ["tqdm"]),
    ],
)
def test_the_packages_of_a_program(read, files, names):
    assert [package.name for package in read(files).packages()] == names


@pytest.mark.parametrize(
    ("source", "version"),
    [
        ("from keras.layers import merge\nmerge([a, b], mode='sum')", "==2.1.6"),
        ("from keras.layers.merge import add\nadd([a, b])", "==2.2.4"),
    ],
)
def test_a_function_that_was_removed_gets_the_older_version(read, source, version):
    assert known_packages()["keras"].version_for("tf1", read({"a.py": source}).names) == version


def test_an_import_that_the_migration_adds_counts(read, tmp_path):
    imports = read({"a.py": ""}, {tmp_path / "a.py": b"from PIL import Image"})
    assert [package.name for package in imports.packages()] == ["pillow"]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"shop/a.py": "from shop.settings import RATE", "shop/settings.py": ""}, ["shop"]),
        ({"tools/run/a.py": "import b", "tools/run/b.py": "import common", "common/__init__.py": ""}, ["common"]),
        ({"tools/a.py": "import utils, random", "tools/utils.py": "", "utils.py": "", "random.py": ""}, []),
        ({"tools/a.py": "try:\n    import local\nexcept ImportError:\n    pass", "local.py": ""}, []),
        ({"tools/a.py": "import data", "data/rows.csv": ""}, []),
    ],
)
def test_the_root_is_added_only_for_an_import_that_needs_it(read, tmp_path, files, names):
    assert read(files).roots() == dict.fromkeys(names, tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "version"),
    [
        ("requirements.txt", b"-r a.txt\nKeras==2.1.6 # old\n\xff", "==2.1.6"),
        ("requirements-gpu.txt", "keras<2.2\r\n".encode("utf-16"), "<2.2"),
        ("setup.py", b"NEEDS = ['keras==2.1.6']\nsetup(install_requires=NEEDS)\nraise SystemExit", "==2.1.6"),
        ("environment.yml", b"dependencies:\n  - keras=2.1.6=py36_0\n", "==2.1.6.*"),
        ("requirements.txt", b"keras @ https://example.invalid/keras.zip", None),
    ],
)
def test_pins_are_read(tmp_path, name, content, version):
    (tmp_path / name).write_bytes(content)
    assert project_pins([tmp_path]).get("keras") == version


def test_the_table_has_exact_versions_and_none_of_tensorflows_own_packages():
    rows = with_needs(known_packages().values())
    assert all(row.versions["tf1"].startswith("==") for row in rows)
    assert {"tensorflow", "numpy", "protobuf", "h5py"}.isdisjoint(row.name for row in rows)


@pytest.mark.parametrize(
    ("kind", "message", "cause"),
    [
        ("FileNotFoundError", "[Errno 2] No such file or directory: 'a.csv'", "its data"),
        ("URLError", "<urlopen error [Errno -3]>", "its data"),
        ("ImportError", "cannot import name 'cross_validation' from 'sklearn' (x.py)", "a package"),
        ("AttributeError", "module 'tensorflow' has no attribute 'pack'", "old code"),
        ("TclError", "no display name and no $DISPLAY environment variable", "a window"),
        ("NameError", "name 'xrange' is not defined", "old code"),
        ("NotImplementedError", "Cannot convert a symbolic Tensor (y:0) to a numpy array.", "old code"),
        ("FileNotFoundError", "[Errno 2] No such file or directory: 'latex': 'latex'", "a program"),
        ("ImportError", 'Library "GLU" not found.', "a window"),
        ("InvalidArgumentError", "No OpKernel was registered to support Op 'CudnnRNN'", "the CPU"),
    ],
)
def test_a_crash_has_its_cause(kind, message, cause):
    error = {"type": kind, "message": message, "missing_module": None, "download": None}

    assert cause in crash_cause(error).partition(":")[0]


def test_an_exception_of_the_scripts_own_gets_no_cause():
    assert crash_cause({"type": "ValueError", "message": "bad batch", "missing_module": None}) == ""


def test_a_package_in_src_is_part_of_the_program(read, tmp_path):
    imports = read({"examples/a.py": "import shop", "src/shop/__init__.py": "import tqdm"})

    assert imports.roots() == {"shop": tmp_path / "src"}
    assert [package.name for package in imports.packages()] == ["tqdm"]


def test_other_packages_are_named_only_if_the_project_lists_and_imports_them(read):
    files = {
        "a.py": "import py_world, tqdm, gcn, shop",
        "shop.py": "",
        "requirements.txt": "py-world<2\ntqdm\nshop\nrare",
    }

    assert read(files).listed_packages() == {"py_world": "py-world<2"}
