"""Horovod jobs and their migrated forms, on two ranks."""

import ast
import json

import pytest
from migrating import ROOT, command, migrate, migrate_project, write_project
from npumigrate.rules.distributed.horovod.api import members_of
from running import run_ranks, run_script, run_source

from npumigrate.frameworks.horovod import KERAS, TENSORFLOW, TF_KERAS

FIXTURES = ROOT / "fixtures" / "rules" / "horovod"

# `hvd` reaches model.py as an argument, and data.py through common.py.
PROJECT = {
    "main.py": """
        import sys
        import tensorflow as tf
        import horovod.tensorflow as hvd
        import data, model

        hvd.init()
        weight, train, hooks = model.build(data.share(), {"comm": hvd if len(sys.argv) == 1 else None})
        with tf.train.MonitoredTrainingSession(hooks=hooks) as sess:
            sess.run(train)
            print(sess.run(weight))
        hvd.join()
    """,
    "common.py": """
        import horovod.tensorflow as hvd
        hvd.init()
    """,
    "data.py": """
        from common import *

        def share():
            return float(hvd.rank() + hvd.size())
    """,
    "model.py": """
        import tensorflow as tf
        from horovod.tensorflow import Compression

        def build(x, params):
            comm = params["comm"]
            weight = tf.Variable(1.0 + comm.rank())
            optimizer = tf.train.GradientDescentOptimizer(0.5)
            optimizer = comm.DistributedOptimizer(optimizer, compression=Compression.none)
            return weight, optimizer.minimize(weight * x), [comm.BroadcastGlobalVariablesHook(0)]
    """,
}
HEAD = "import tensorflow as tf\nimport horovod.tensorflow as hvd\n"


def printed(script, **options):
    return [outcome.stdout for outcome in run_ranks(script, seeded=True, **options)]


def contents(folder):
    return {path.name: path.read_text() for path in folder.glob("*.py")}


@pytest.mark.tensorflow
def test_session_job_computes_what_it_did_with_its_own_graph_seed(tmp_path):
    # Not `seeded`, which would hide an op added before the random one.
    after = run_ranks(migrate(tmp_path, (FIXTURES / "session.before.py").read_bytes()).path)
    before = run_ranks(FIXTURES / "session.before.py", horovod=True, cwd=tmp_path)

    assert [outcome.stdout for outcome in after] == [before[0].stdout] * 2
    assert before[0].stdout.endswith(" 8\n[[1.5], [3.0], [3.0], [3.0], [1.0, 2.0], [2.0]] 2 1\n")
    assert all(session.on_npu for session in after[1].sessions)


@pytest.mark.tensorflow
def test_keras_job_computes_what_it_did(tmp_path):
    after = printed(migrate(tmp_path, (FIXTURES / "keras.before.py").read_bytes()).path)

    assert after == [printed(FIXTURES / "keras.before.py", horovod=True, cwd=tmp_path)[0]] * 2


@pytest.mark.tensorflow
def test_loaded_model_keeps_its_optimizer_state_and_averages(tmp_path):
    script = """
        import numpy as np
        import tensorflow as tf
        import horovod.tensorflow.keras as hvd

        hvd.init()
        x = np.ones((2, 1)) + hvd.rank()
        model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(1,), kernel_initializer="zeros")])
        model.compile(hvd.DistributedOptimizer(tf.keras.optimizers.SGD(0.1, momentum=0.5)), "mse")
        model.train_on_batch(x, x)
        model.save("%d.h5" % hvd.rank())
        for each in (model, hvd.load_model("%d.h5" % hvd.rank())):
            each.train_on_batch(x, x)
            print(each.get_weights())
    """
    lines = "".join(printed(migrate(tmp_path, script).path)).splitlines()

    assert lines == [lines[0]] * 4


@pytest.mark.tensorflow
def test_project_that_passes_the_module_around(tmp_path):
    results = migrate_project(tmp_path, PROJECT)

    assert [name for name, result in results.items() if not result.changed] == ["data.py"]
    assert printed(tmp_path / "main.py") == ["-0.25\n"] * 2


@pytest.mark.parametrize("order", [sorted(PROJECT), sorted(PROJECT, reverse=True)])
def test_files_one_by_one_end_as_they_do_together(order, tmp_path):
    migrate_project(tmp_path / "together", PROJECT)
    write_project(tmp_path / "apart", PROJECT)

    reports = [command(name, "--inplace", cwd=tmp_path / "apart").errors for name in order]

    assert contents(tmp_path / "apart") == contents(tmp_path / "together")
    assert "Other files of this job need the same change" in reports[0]


@pytest.mark.parametrize(
    ("name", "addition"),
    [
        ("common.py", "state = hvd.broadcast_object({})"),
        ("common.py", "hvd.size()  # npumigrate: ignore[horovod]"),
        ("model.py", "def late(hvd): return hvd.alltoall(1)"),
        ("data.py", "hvd.DistributedOptimizer(None, backward_passes_per_step=4)"),
    ],
)
def test_one_obstacle_keeps_the_whole_job_on_horovod(name, addition, tmp_path):
    files = {**PROJECT, name: f"{PROJECT[name]}    {addition}\n", "other.py": HEAD + "hvd.init()\n"}

    results = migrate_project(tmp_path, files)

    assert [name for name, result in results.items() if result.changed] == ["other.py"]
    assert f"{name}:" in results["main.py"].of("horovod", "manual")[0].message


@pytest.mark.parametrize(
    "code",
    [
        "hvd.init([0, 1])",
        "hvd.DistributedOptimizer(opt, **options)",
        "hvd.DistributedOptimizer(opt, op=hvd.Sum)",
        "sess.run(hvd.join())",
        "comm = hvd; comm.mpi_threads_supported()",
        "hvd.rank = lambda: 0",
        "reduced = map(hvd.allreduce, tensors)",
        "print(f'{hvd.allreduce(x, average=False)}')",
        "import horovod.torch as hvd_torch; hvd_torch.init()",
        "from horovod.tensorflow import *",
        "import horovod.keras as hk; hk.callbacks.LearningRateWarmupCallback(5)",
    ],
)
def test_what_cannot_be_converted_leaves_the_file_whole(code, tmp_path):
    result = migrate(tmp_path, f"{HEAD}hvd.init()\nsess = tf.Session()\n{code}\n")

    assert not result.changed
    assert [note.blocking for note in result.of("horovod")] == [True]


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "code",
    [
        "import horovod.tensorflow\nhorovod.tensorflow.init()\nprint(horovod.tensorflow.rank())\n",
        "import os, horovod.tensorflow as h\nh.init(); print(os.sep, h.rank())\n",
        "from horovod.tensorflow import init as start, rank\nstart()\nask = rank\nprint(ask())\n",
        HEAD + "def init_hccl(): pass\nhvd.init()\ninit_hccl()\nprint(f'{hvd.size()}')",
        HEAD.replace("\n", "\r\n") + "if hvd:\r\n\thvd.init()\r\n\tprint(hvd.rank())\r\n",
        HEAD + "try:\n  hvd.rank()\nexcept ValueError:\n  hvd.init()\nprint(hvd.rank())\n",
        HEAD + "hvd.init()\nprint(tf.Session().run(hvd.mpi_ops._allreduce(tf.constant(1))) + hvd.nccl_built())\n",
        "def start():\n  global hvd\n  import horovod.tensorflow as hvd\n  hvd.init()\nstart()\nprint(hvd.size())\n",
        "try:\n  import horovod.tensorflow as hvd\nexcept ImportError:\n  hvd = None\nimport tensorflow as tf\n"
        "[hvd][0].init()\nprint(hvd.rank())\n",
        "import tensorflow as tf\nclass One: size = staticmethod(lambda: 0)\nhvd = One\nif tf:\n"
        "  import horovod.tensorflow as hvd\n  hvd.init()\nprint(hvd.size())\n",
    ],
)
def test_any_spelling_runs_without_horovod(code, tmp_path):
    result = migrate(tmp_path, code.encode())

    assert result.of("horovod", "applied")
    assert not any("horovod" in ast.dump(node) for node in ast.parse(result.code).body)
    assert run_ranks(result.path, ranks=1)[0].stdout.strip()[-1] in "01"


@pytest.mark.tensorflow
def test_optimizer_that_is_also_used_plain_stays_plain_and_needs_no_job_id(tmp_path):
    script = """
        import os
        del os.environ["JOB_ID"]
        import tensorflow as tf
        import horovod.tensorflow as hvd
        hvd.init()
        weight = tf.Variable(1.0)
        local = tf.train.GradientDescentOptimizer(1.0)
        shared = hvd.DistributedOptimizer(local)
        loss = weight * hvd.rank()
        gradients = [shared.compute_gradients(loss)[0][0], local.compute_gradients(loss)[0][0]]
        sess = tf.Session()
        sess.run(weight.initializer)
        print(sess.run(gradients))
    """
    assert printed(migrate(tmp_path, script).path) == ["[0.5, 0.0]\n", "[0.5, 1.0]\n"]


@pytest.mark.parametrize("flavour", [TENSORFLOW, TF_KERAS, KERAS])
def test_passed_module_can_have_every_member(flavour, tmp_path):
    members = members_of(flavour)
    reads = "".join(f"    hvd.{member}\n" for member in members)

    code = migrate(tmp_path, f"import {flavour} as hvd\ndef use(hvd):\n{reads}use(hvd)\n").code

    [handle] = [node for node in ast.parse(code).body if getattr(node, "name", "") == "Hccl"]
    defined = {getattr(node, "name", None) or getattr(node, "id", None) for node in ast.walk(handle)}
    assert {part for member in members for part in member.split(".")} <= defined


def test_comment_about_init_hccl_does_not_start_a_job(tmp_path):
    files = {
        "main.py": "from npu_bridge.npu_init import *\nimport hooks  # no def init_hccl here\nhooks.make(False)\n",
        "hooks.py": "def make(on):\n    if on:\n        import horovod.tensorflow as hvd\n        return hvd.size()\n",
    }

    assert not migrate_project(tmp_path, files)["hooks.py"].changed


def test_star_import_that_repeats_the_import_keeps_no_name(tmp_path):
    files = {"main.py": HEAD + "from common import *\nprint(hvd.rank())\n", "common.py": PROJECT["common.py"]}

    assert not any("hvd" in result.code for result in migrate_project(tmp_path, files).values())


def test_code_that_needs_mpirun_is_reported(tmp_path):
    files = {"main.py": HEAD + "import job\nhvd.init()\n", "job.py": "import os\nos.getenv('OMPI_COMM_WORLD_SIZE')\n"}

    [note] = migrate_project(tmp_path, files)["main.py"].of("horovod", "manual")

    assert "job.py:2 relies on an MPI launcher" in note.message


def test_dormant_horovod_in_a_port_by_hand_stays(tmp_path):
    files = {
        "main.py": "from npu_bridge.npu_init import *\nimport hooks\nhooks.make(False)\n",
        "hooks.py": "def make(on):\n    if on:\n        import horovod.tensorflow as hvd\n        return hvd.size()\n",
    }

    result = migrate_project(tmp_path, files)["hooks.py"]

    assert not result.changed
    assert [note.blocking for note in result.of("horovod")] == [False]


@pytest.mark.tensorflow
def test_adasum_behind_a_flag_becomes_an_error(tmp_path):
    code = "import sys\nadasum = len(sys.argv) > 1\nplain = tf.train.AdamOptimizer()\nhvd.init()\n"
    code += "hvd.DistributedOptimizer(plain, op=hvd.Adasum if adasum else hvd.Average)\n"
    script = migrate(tmp_path, HEAD + code).path

    run_script(script)
    assert "HCCL has no Adasum" in run_script(script, "--adasum", check=False).stderr


@pytest.mark.tensorflow
def test_switches_reach_the_session_that_starts_hccl(tmp_path):
    script = migrate(tmp_path, HEAD + "hvd.init()\n", precision="force_fp32").path

    assert [session.options["precision_mode"] for session in run_script(script).sessions] == ["force_fp32"]


@pytest.mark.tensorflow
def test_notebook_and_python_2(tmp_path):
    def cell(source):
        return {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": source}

    cells = [cell(HEAD.rstrip()), cell("%time pass"), cell("hvd.init()\nprint(hvd.size())")]
    notebook = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 2})

    results = migrate_project(tmp_path, {"job.ipynb": notebook, "old.py": HEAD + "hvd.init()\nprint hvd.size()\n"})

    sources = ["".join(item["source"]) for item in json.loads(results["job.ipynb"].code)["cells"]]
    assert run_source("\n".join(sources).replace("%time ", ""), tmp_path).stdout == "1\n"
    assert results["old.py"].code.endswith("init_hccl()\nprint(get_npu_rank_size())\n")
