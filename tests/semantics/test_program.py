"""Which files run together, and when that is unknown."""

import json
import os

import pytest
from analysing import load
from migrating import migrate_project, write_project

from npumigrate.frameworks.names import new_project
from npumigrate.semantics import importers
from npumigrate.semantics.entry import is_entry_script
from npumigrate.semantics.import_paths import ImportPaths
from npumigrate.semantics.program import Answer

FILES = {
    "train.py": "import model, data\nmodel.run()\n",
    "model.py": "import layers\n",
    "layers.py": "",
    "data.py": "",
    "unrelated.py": "import layers\n",
}


def stems(modules):
    return [module.path.stem for module in modules]


def test_the_files_around_a_module(tmp_path):
    program = load(tmp_path, FILES, "model.py").program
    assert stems(program.imported) == ["layers"]
    assert stems(program.importers) == stems(program.scripts) == ["train"]
    assert stems(program.related) == ["model", "layers", "train"]
    assert stems(program.files) == ["model", "layers", "train", "data"]
    assert program.is_complete


def test_files_that_import_each_other_are_listed_once(tmp_path):
    assert stems(load(tmp_path, {"a.py": "import b\n", "b.py": "import a\n"}, "a.py").program.files) == ["a", "b"]


def test_a_file_that_was_not_named_is_left_out(tmp_path):
    write_project(tmp_path, FILES)
    folder = tmp_path.resolve()
    program = new_project({str(folder / "model.py")}).load(folder / "train.py").program
    assert stems(filter(program.is_left_out, program.imported)) == ["data", "layers"]


def test_an_answer_is_not_a_boolean():
    with pytest.raises(TypeError):
        bool(Answer.UNKNOWN)


NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": ["x = 1\n", "import common\n"]}]})
YES, NO, UNKNOWN = Answer
SEARCHES = {
    "far below": ("common.py", {"a/b/c/d/e/f/run.py": "import common"}, YES),
    "far above": ("a/b/c/d/e/f/common.py", {"run.py": "from a.b.c.d.e.f import common"}, YES),
    "in another branch": ("a/b/common.py", {"c/d/run.py": "import a.b.common as c"}, YES),
    "among many folders": ("common.py", {f"d{n}/x.py": "" for n in range(99)} | {"z/run.py": "import common"}, YES),
    "relative": ("p/common.py", {"p/q/run.py": "from .. import (\n    a,  # (one)\n    common,\n)"}, YES),
    "continued line": ("common.py", {"run.py": "from common \\\n    import x"}, YES),
    "after a comment": ("common.py", {"run.py": "# copied from there\nimport os, common"}, YES),
    "through sys.path": ("lib/common.py", {"x/run.py": "import sys\nsys.path.append('../lib')\nimport common"}, YES),
    "in Chinese": ("模型.py", {"run.py": "import 模型".encode("gbk")}, YES),
    "in a comment": ("common.py", {"run.py": "# import common\n'import common'"}, NO),
    "a namesake": ("a/common.py", {"b/common.py": "", "b/run.py": "import common"}, NO),
    "in an environment": ("common.py", {"env/pyvenv.cfg": "", "env/lib/x.py": "import common"}, NO),
    "beside a broken file": ("common.py", {"run.py": "import os\n("}, NO),
    "by a broken file": ("common.py", {"run.py": "import common\n("}, UNKNOWN),
    "by a notebook": ("common.py", {"run.ipynb": NOTEBOOK}, UNKNOWN),
    "through PYTHONPATH": ("lib/common.py", {"x/run.py": "import common"}, UNKNOWN),
    "by a literal name": ("common.py", {"run.py": "__import__('common')"}, UNKNOWN),
    "by another literal name": ("common.py", {"run.py": "__import__('os')"}, NO),
    "by a computed name": ("nets/common.py", {"run.py": "importlib.import_module(name)"}, UNKNOWN),
    "by a name in its package": ("nets/common.py", {"run.py": "import_module('nets.%s' % name)"}, UNKNOWN),
    "by a name in another package": ("common.py", {"nets/a.py": "", "run.py": "import_module(f'nets.{x}')"}, NO),
}


@pytest.mark.parametrize(("name", "others", "answer"), SEARCHES.values(), ids=SEARCHES)
def test_whether_a_file_is_imported(tmp_path, name, others, answer):
    program = load(tmp_path, {name: "", **others}, name).program
    assert program.is_imported is answer
    assert program.is_complete is (answer is not UNKNOWN)


def test_an_import_through_a_link_is_found(tmp_path):
    write_project(tmp_path, {"shared/common.py": "", "a/run.py": "import common\n"})
    (tmp_path / "a/common.py").symlink_to("../shared/common.py")
    (tmp_path / "a/loop").symlink_to("..")
    assert stems(load(tmp_path, {}, "shared/common.py").program.importers) == ["run"]


def test_the_folders_next_door_are_searched_without_a_root_mark(tmp_path):
    write_project(tmp_path, {"lib/common.py": "", "scripts/run.py": "from lib import common\n"})
    (tmp_path / ".hg").rmdir()
    assert stems(new_project().load(tmp_path.resolve() / "lib/common.py").program.importers) == ["run"]


def test_a_file_too_large_to_read_may_be_an_importer(tmp_path):
    write_project(tmp_path, {"large.py": ""})
    os.truncate(tmp_path / "large.py", 11 * 2**20)
    assert load(tmp_path, {"common.py": ""}, "common.py").program.is_imported is UNKNOWN


@pytest.mark.parametrize("code", ["import broken", "__import__(name)"])
def test_an_import_that_cannot_be_followed_leaves_the_program_incomplete(tmp_path, code):
    assert not load(tmp_path, {"run.py": code, "broken.py": "("}, "run.py").program.is_complete


def test_a_project_too_large_to_search_gets_the_safe_edit(tmp_path, monkeypatch):
    monkeypatch.setattr(importers, "PROJECT_EXTENT", importers.Extent(files=5, entries=100))
    files = {f"d{n}/x.py": "" for n in range(10)} | {"a/lib.py": "", "a/b/run.py": "import lib\n"}
    files["a/main.py"] = "import tensorflow as tf\nsess = tf.Session()\n"
    assert load(tmp_path, files, "a/lib.py").program.is_imported is YES
    script = load(tmp_path, files, "a/main.py")
    assert script.program.is_imported is UNKNOWN
    assert is_entry_script(script)
    code = migrate_project(tmp_path, files)["a/main.py"].code
    assert "config=npu_config_proto(" in code
    assert "import *" not in code


def test_each_import_of_many_sibling_projects_is_resolved_a_few_times(tmp_path, monkeypatch):
    count = 200
    write_project(tmp_path, {f"p{n}/{name}": "import utils\n" for n in range(count) for name in ("utils.py", "a.py")})
    asked = []
    locate = ImportPaths.locate
    monkeypatch.setattr(ImportPaths, "locate", lambda *arguments: asked.append(1) or locate(*arguments))
    project = new_project()
    for n in range(count):
        assert stems(project.load(tmp_path.resolve() / f"p{n}/utils.py").program.importers) == ["a"]
    assert len(asked) < 10 * count


def test_a_notebook_can_be_loaded_again_for_the_next_file(tmp_path):
    cell = {"cell_type": "code", "source": "import model", "metadata": {}, "outputs": [], "execution_count": None}
    path = tmp_path / "demo.ipynb"
    path.write_text(json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 2}))
    project = new_project()
    for _ in range(2):
        assert list(project.load(path).import_targets.values()) == ["model"]
        project.trim()
