import subprocess
import sys

import pytest
from migrating import write_project

import npumigrate

SCRIPT = "import tensorflow as tf\n\nsess = tf.Session()\n"


@pytest.mark.parametrize(
    "header", ["", "# 训练\r\n", "# coding: gbk\n# 训练\n", "\ufeff# 训练\n", "# coding: latin-1\n"]
)
def test_text_in_text_out(header):
    result = npumigrate.migrate_source(header + SCRIPT)
    assert result.changed and result.code.startswith(header + "import tensorflow as tf\nfrom npu_bridge")
    assert [(note.rule, note.fix) for note in result.findings] == [("npu-import", "applied"), ("session", "applied")]
    assert not npumigrate.migrate_source(result.code).changed


def test_bytes_keep_their_encoding():
    header = "# coding: gbk\n# 训练\n".encode("gbk")
    assert npumigrate.migrate_source(header + SCRIPT.encode()).code.startswith(header)


def test_options():
    assert not npumigrate.migrate_source(SCRIPT, ignore=["session"]).changed
    assert not npumigrate.migrate_source(SCRIPT, npumigrate.Settings(select=("slim",))).changed
    with pytest.raises(npumigrate.NpumigrateError, match="no rule"):
        npumigrate.migrate_source(SCRIPT, select="sesion")


def test_a_syntax_error_raises():
    with pytest.raises(npumigrate.NpumigrateError, match="line 1"):
        npumigrate.migrate_source("def (")


def test_a_path_brings_in_the_neighbours(tmp_path):
    write_project(tmp_path, {"common.py": "import tensorflow as tf\n"})
    code = "from common import *\ntf.Session()\n"
    assert not npumigrate.migrate_source(code).changed
    assert npumigrate.migrate_source(code, path=tmp_path / "main.py").changed


def test_libcst_codemod_command(tmp_path):
    write_project(tmp_path, {"a.py": "import cPickle\n" + SCRIPT})
    tool = [sys.executable, "-m", "libcst.tool", "codemod", "-x", "npumigrate.codemod.MigrateCommand"]
    subprocess.run([*tool, "a.py", "--no-format", "--ignore", "deprecated-import"], cwd=tmp_path, check=True)
    expected = npumigrate.migrate_source("import cPickle\n" + SCRIPT, ignore="deprecated-import")
    assert expected.changed and (tmp_path / "a.py").read_text() == expected.code
