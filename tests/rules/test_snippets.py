"""Generated code must run on Python 2.7."""

import subprocess

import pytest
from migrating import ROOT

COMPILE = "import sys\nfor path in sys.argv[1:]: compile(open(path).read(), path, 'exec')"


def compiles(python, paths):
    return subprocess.run([python, "-c", COMPILE, *paths], capture_output=True, text=True)


@pytest.mark.tensorflow
def test_snippets_compile_on_python_2(python27):
    snippets = sorted((ROOT / "rules" / "snippets").glob("*.py"))
    assert len(snippets) > 1
    assert compiles(python27, snippets).stderr == ""


@pytest.mark.tensorflow
def test_a_fixture_that_python_2_accepts_is_still_accepted_once_migrated(python27):
    pairs = [
        (path.with_name(path.name.replace(".after.", ".before.")), path)
        for path in ROOT.glob("fixtures/rules/*/*.after.py")
    ]
    migrated = [after for before, after in pairs if compiles(python27, [before]).returncode == 0]
    assert migrated
    assert compiles(python27, migrated).stderr == ""
