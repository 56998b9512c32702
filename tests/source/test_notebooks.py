import json
import random

import pytest
from fuzz import notebook_splicer
from migrating import migrate_project
from running import run_source

OUTPUTS = [{"output_type": "stream", "text": ["sess = tf.Session()\n", "é"]}]


def notebook(*sources, **layout):
    cells = [{"cell_type": "markdown", "source": ["tf.Session()"]}]
    cells += [{"cell_type": "code", "outputs": OUTPUTS, "source": code.splitlines(True)} for code in sources]
    return json.dumps({"cells": cells, "metadata": {"n": 1.0}, "nbformat": 4}, **layout).encode()


def migrated(folder, data):
    result = migrate_project(folder, {"book.ipynb": data})["book.ipynb"]
    return result, ["".join(cell["source"]) for cell in json.loads(result.code)["cells"][1:]]


@pytest.mark.parametrize(
    "layout", [{}, {"indent": 1, "ensure_ascii": False}, {"indent": "\t", "separators": (",", ":")}]
)
def test_names_cross_cells_and_the_layout_stays(tmp_path, layout):
    result, cells = migrated(
        tmp_path, notebook("import tensorflow as t  # 导入", "print(t.Session().run(t.ones([])))", **layout)
    )
    assert result.path.read_bytes() == notebook(*cells, **layout)
    assert [(note.cell, note.line) for note in result.of("session")] == [(3, 1)]
    outcome = run_source("\n".join(cells), tmp_path)
    assert outcome.stdout == "1.0\n" and outcome.sessions[0].on_npu


def test_magics_and_shell_lines_survive(tmp_path):
    kept = ["%%bash\necho tf.Session() (", "!echo 'it\nfiles = !ls\ntf.Session?\nif files:\n    %cd data"]
    edited = ["%%time\nsess = tf.Session()", "%time s = tf.Session()\nx = 1"]
    result, cells = migrated(tmp_path, notebook("%matplotlib inline\nimport tensorflow as tf", *kept, *edited))
    assert cells[1:3] == kept and not result.of("skipped-cell")
    assert cells[3].startswith("%%time\nconfig = tf.ConfigProto()\n")
    assert cells[4] == "%time s = tf.Session(config=npu_config_proto())\nx = 1"


def test_a_broken_cell_is_reported_and_the_rest_migrated(tmp_path):
    result, cells = migrated(tmp_path, notebook("import tensorflow as tf", "x = (", "print 1\ntf.Session()"))
    assert [note.cell for note in result.of("skipped-cell")] == [3]
    assert [note.cell for note in result.of("python-version")] == [4]
    assert cells[1] == "x = (" and "NpuOptimizer" in cells[2]


def test_a_script_written_out_by_a_cell_is_reported(tmp_path):
    result, _ = migrated(tmp_path, notebook("%%writefile train.py\nimport tensorflow as tf\ntf.Session()"))
    assert [note.cell for note in result.of("skipped-cell")] == [2] and not result.changed


def test_generated_notebooks():
    chance = random.Random(0)
    inputs = [notebook_splicer.notebook(chance) for _ in range(300)]
    assert [(fault, data) for data in inputs if (fault := notebook_splicer.fault_in(data))] == []
