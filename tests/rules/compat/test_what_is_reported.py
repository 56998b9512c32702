"""Only code decides what the compat rules report: not comments, and not what an earlier run added."""

import json

import pytest
from migrating import migrate, migrate_project

HEAD = "import sys\nimport tensorflow as tf\n"


def notebook(*sources):
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": source}
        for source in sources
    ]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 2})


@pytest.mark.parametrize(
    ("sources", "count"),
    [
        (["import pandas", "x = ("], 0),
        (["import pandas  # not tensorflow", "x = (  # nor keras"], 0),
        (["%%writefile fetch.py\nimport requests\nrequests.Session()"], 0),
        (["import tensorflow as tf", "%%writefile notes.py\n# Call tf.Session() later."], 0),
        (["import tensorflow as tf", "x = ("], 1),
        (["import tensorflow as tf\nx = ("], 1),
        (["%%writefile train.py\nimport keras"], 1),
    ],
)
def test_unread_cells_matter_only_with_tensorflow(sources, count, tmp_path):
    result = migrate_project(tmp_path, {"job.ipynb": notebook(*sources)})["job.ipynb"]

    assert len(result.of("skipped-cell")) == count


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("duplicate-flag", "tf.flags.DEFINE_string('log_dir', '', '')  # or del FLAGS.log_dir\n"),
        ("removed-api", "if (sys.argv  # in any version\n        and tf):\n    tf.mul(1, 2)\n"),
        ("unsupported-api", "if (sys.argv  # not on a tpu\n        and tf):\n    tf.tpu.rewrite(None)\n"),
    ],
)
def test_a_comment_hides_no_finding(rule, code, tmp_path):
    assert migrate(tmp_path, HEAD + code).of(rule)


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("old-arguments", "tf.reverse(x, [0,  # not True\n               1])\n"),
        ("xla", "# For TF_XLA_FLAGS\nhint = '--tf_xla_auto_jit=2'\n"),
        ("duplicate-flag", "del tf.flags.FLAGS.log_dir\ntf.flags.DEFINE_string('log_dir', '', '')\n"),
        ("duplicate-flag", "if 'v' not in tf.flags.FLAGS:\n    tf.flags.DEFINE_integer('v', 0, '')\n"),
    ],
)
def test_correct_code_has_no_finding(rule, code, tmp_path):
    assert not migrate(tmp_path, HEAD + code).of(rule)
