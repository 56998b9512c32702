"""parameter-server and early-rank follow a script's calls, however its functions are named and reached."""

import pytest
from migrating import migrate, migrate_project

HEAD = "import sys\nimport tensorflow as tf\nfrom npu_bridge.npu_init import *\n"
STATEMENTS = {"parameter-server": "tf.train.Server(cluster)", "early-rank": "get_npu_rank_id()"}
ALWAYS = {
    "runner": "def run(_):\n    {}\nif __name__ == '__main__':\n    tf.app.run(run)\n",
    "runner-keyword": "def run(_):\n    {}\nif __name__ == '__main__':\n    tf.app.run(main=run)\n",
    "nested": "def inner():\n    {}\ndef outer(_):\n    inner()\ntf.app.run(outer)\n",
    "method": "class Job(object):\n    def start(self):\n        {}\nJob().start()\n",
    "constructor": "class Job(object):\n    def __init__(self):\n        {}\nJob()\n",
    "recursion": "def again():\n    {}\n    again()\nagain()\n",
    "long-chain": "def f0():\n    {}\n" + "".join(f"def f{n + 1}():\n    f{n}()\n" for n in range(100)) + "f100()\n",
}
SOMETIMES = {
    "never-called": "def run():\n    {}\nprint(1)\n",
    "outer-condition": "def inner():\n    {}\ndef outer():\n    inner()\nif sys.argv[1:]:\n    outer()\n",
    "short-circuit": "def run():\n    {}\nsys.argv[1:] and run()\n",
}


def blocking(result, rule):
    return [note.blocking for note in result.of(rule)]


@pytest.mark.parametrize("rule", STATEMENTS)
@pytest.mark.parametrize("script", ALWAYS.values(), ids=ALWAYS)
def test_a_call_that_every_run_makes_blocks(rule, script, tmp_path):
    assert blocking(migrate(tmp_path, HEAD + script.format(STATEMENTS[rule])), rule) == [True]


@pytest.mark.parametrize(("rule", "expected"), [("parameter-server", [False]), ("early-rank", [])])
@pytest.mark.parametrize("script", SOMETIMES.values(), ids=SOMETIMES)
def test_a_call_that_a_run_can_skip_does_not_block(rule, expected, script, tmp_path):
    assert blocking(migrate(tmp_path, HEAD + script.format(STATEMENTS[rule])), rule) == expected


@pytest.mark.parametrize(("call", "blocks"), [("cluster.join()", True), ("if sys.argv[1:]: cluster.join()", False)])
def test_server_in_another_file(call, blocks, tmp_path):
    files = {
        "cluster.py": HEAD + "def start():\n    return tf.train.Server({})\ndef join():\n    start()\n",
        "main.py": f"{HEAD}import cluster\ndef run(_):\n    {call}\ntf.app.run(run)\n",
    }

    assert blocking(migrate_project(tmp_path, files)["cluster.py"], "parameter-server") == [blocks]


@pytest.mark.parametrize(
    "library",
    [HEAD + "def start():\n    init_resource()\n", "import horovod.tensorflow as hvd\ndef start():\n    hvd.init()\n"],
    ids=["hccl", "horovod"],
)
def test_hccl_that_another_file_starts_is_in_time(library, tmp_path):
    script = "import horovod.tensorflow as hvd\nimport job\njob.start()\nprint(hvd.rank())\n"

    result = migrate_project(tmp_path, {"job.py": library, "main.py": script})["main.py"]

    assert "get_npu_rank_id()" in result.code
    assert not result.of("early-rank")


def test_rank_in_a_try_is_not_early(tmp_path):
    script = "try:\n    rank = get_npu_rank_id()\nexcept NameError:\n    rank = 0\n"

    assert not migrate(tmp_path, HEAD + script).of("early-rank")
