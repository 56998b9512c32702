import os
import re
import subprocess
import sys

from migrating import write_project

SCRIPT = "import tensorflow as tf\n# [bold]注释 \x1b[2J\nsess = tf.Session()\n"


def on_a_terminal(folder, *options, **variables):
    ours, theirs = os.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "80", "NO_COLOR": "", "PYTHONUTF8": "1", **variables}
    with subprocess.Popen(
        [sys.executable, "-m", "npumigrate", ".", *options], cwd=folder, env=environment, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 65536):
                shown += chunk
        except OSError:
            pass  # Linux ends a terminal with an error
    os.close(ours)
    return shown.decode()


def test_the_preview_is_coloured_and_comments_stay_text(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT.encode("gbk")})
    shown = on_a_terminal(tmp_path)
    assert "\x1b[32m+sess = tf.Session(config=config)" in shown
    assert "npu-import, session" in shown
    assert "# [bold]注释 \\x1b[2J" in shown


def test_no_color(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT})
    shown = on_a_terminal(tmp_path, NO_COLOR="1")
    assert "+sess = tf.Session(config=config)" in shown
    assert not re.search(r"\x1b\[[\d;]*3\dm", shown)


def test_added_definitions_are_folded(tmp_path):
    script = "import tensorflow as tf\nimport horovod.tensorflow as hvd\n\nhvd.init()\nsess = tf.Session()\n"
    write_project(tmp_path, {"a.py": script})
    shown = on_a_terminal(tmp_path, NO_COLOR="1")
    assert re.search(r"\+\[def init_hccl: \d+ lines folded\]", shown)
    assert "+init_hccl()" in shown and "init_resource" not in shown
    shown = on_a_terminal(tmp_path, "--shared-helpers", NO_COLOR="1")
    assert re.search(r"npumigrate_hccl.py\S* \(new file\)\s+\+\[helper code .*: \d+ lines folded\]", shown)
    assert "init_resource" not in shown


def test_the_staging_block_is_folded_down_to_its_call(tmp_path):
    write_project(tmp_path, {"a.py": SCRIPT})
    shown = on_a_terminal(tmp_path, "--obs-data=data=obs://bucket/data", NO_COLOR="1")
    assert re.search(r"\+    \[functions that copy to and from OBS: \d+ lines folded\]", shown)
    assert 'download(folder="data", url="obs://bucket/data")' in shown and "moxing" not in shown
