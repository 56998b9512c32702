"""A second run gives the same verdict, although the first has put NPU code into the files."""

import json

import pytest
from migrating import command, write_project

HEAD = "import sys\nimport tensorflow as tf\n"
SESSION = "with tf.Session() as sess:\n    sess.run(y)\n"
OPTIONAL_HOROVOD = "def make(on):\n    if on:\n        import horovod.tensorflow as hvd\n        return hvd.{}\n"
SCRIPTS = {
    "xla-scope-by-choice": "scope = tf.contrib.compiler.jit.experimental_jit_scope if sys.argv else list\nscope()\n",
    "xla-scope-unpacked": "if sys.argv:\n    tf.xla.experimental.jit_scope(*sys.argv)\n",
    "xla-device": "if sys.argv:\n    with tf.device('/device:XLA_CPU:0'):\n        y = 1\n",
    "xla-in-gpu-function": "def on_gpu():\n    return tf.xla.experimental.compile(len)\n",
    "xla-command": "if sys.argv:\n    run('TF_XLA_FLAGS=--tf_xla_auto_jit=2 python train.py')\n",
    "strategy-without-npu": "if not use_npu:\n    strategy = tf.distribute.MirroredStrategy()\n",
    "strategy-or-session": "if use_gpu:\n    strategy = tf.distribute.MirroredStrategy()\nelse:\n    tf.Session()\n",
    "parallel-model-unpacked": "if not use_npu:\n    tf.keras.utils.multi_gpu_model(*sys.argv)\n",
    "server-without-npu": "if not use_npu:\n    tf.train.Server(cluster)\n",
    "cudnn-without-npu": "if not use_npu:\n    tf.keras.layers.CuDNNLSTM(8)\n",
}
PROJECTS = {name: {"main.py": HEAD + code + SESSION} for name, code in SCRIPTS.items()} | {
    "horovod-never-started": {
        "main.py": f"{HEAD}import hooks\n{SESSION}",
        "hooks.py": OPTIONAL_HOROVOD.format("alltoall(1)"),
    },
    "horovod-silenced-elsewhere": {
        "main.py": f"{HEAD}import horovod.tensorflow as hvd\nimport hooks\nhvd.init()\n",
        "hooks.py": HEAD + OPTIONAL_HOROVOD.format("size()  # npumigrate: ignore[horovod]") + SESSION,
    },
    "horovod-started-elsewhere": {
        "main.py": f"{HEAD}import horovod.tensorflow as hvd\nimport job\nprint(hvd.rank())\n",
        "job.py": "import horovod.tensorflow as hvd\nhvd.init()\n",
    },
}


def blockers(report):
    return [(file["path"], item["rule"]) for file in report["files"] for item in file["findings"] if item["blocking"]]


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_blockers_stay_the_same(files, tmp_path):
    write_project(tmp_path, files)

    first, second = (json.loads(command(".", "--inplace", "--format=json", cwd=tmp_path).output) for _ in range(2))

    assert blockers(second) == blockers(first)
    assert {file["status"] for file in second["files"]} == {"unchanged"}
