"""Old code in several files, and the table of old arguments against the installed TensorFlow."""

import json

import pytest
from migrating import migrate, migrate_project
from npumigrate.rules.compat import old_arguments
from running import run_script, run_source

from npumigrate.tables import table

TF = "import tensorflow as tf\n"
PROBE = """
import inspect, json
import tensorflow as tf
print(json.dumps({name: list(inspect.signature(eval("tf" + name[10:])).parameters) for name in %r}))
"""


@pytest.mark.tensorflow
def test_the_table_has_the_parameters_of_tensorflow(tmp_path):
    data = table(old_arguments.__file__, "old_arguments")
    found = json.loads(run_source(PROBE % [*data["order"], *data["keywords"]], tmp_path).stdout)
    for name, row in data["order"].items():
        assert set(row["old"]) <= set(found[name]), name
        assert row["old"] != found[name][: len(row["old"])], name
    for name, renamed in data["keywords"].items():
        assert set(renamed).isdisjoint(found[name]), name
        assert set(renamed.values()) <= set(found[name]), name


@pytest.mark.tensorflow
def test_names_that_are_left_alone_still_work(tmp_path):
    code = TF + "tf.Session().close()\nprint(tf.python.control_flow_ops.cond.__name__, tf.GraphKeys.VARIABLES)\n"
    assert run_script(migrate(tmp_path, code).path, cold=True).stdout == "cond variables\n"


@pytest.mark.parametrize(
    ("other_code", "is_converted"),
    [
        ("tf.mul(1, 2)", True),
        ("tf.split(0, 2, x)", True),
        ("from tensorflow.contrib.data import Dataset", False),
        ("if tf.__version__ < '1':\n    tf.mul(1, 2)", False),
    ],
)
def test_a_doubtful_call_follows_the_sure_ones_of_its_file(other_code, is_converted, tmp_path):
    code = migrate(tmp_path, f"{TF}{other_code}\ntf.concat(dim, parts)\ntf.concat(parts, dim)\n").code
    assert ("tf.concat(axis=dim, values=parts)" in code) == is_converted
    assert "tf.concat(parts, dim)" in code


@pytest.mark.tensorflow
def test_flags_are_followed_across_files(tmp_path):
    files = {
        "options.py": TF + "tf.flags.DEFINE_integer('size', 1e3, '')\nFLAGS = tf.flags.FLAGS\n",
        "model.py": TF + "def build(config):\n    config.words = 7\n    config.size += 1\n",
        "main.py": "import model\nfrom options import FLAGS\nmodel.build(FLAGS)\nprint(FLAGS.words, FLAGS.size)\n",
    }
    results = migrate_project(tmp_path, files)
    assert len(results["model.py"].of("old-flags")) == 1
    assert run_script(tmp_path / "main.py").stdout == "7 1001.0\n"
    assert run_script(tmp_path / "main.py", "--size=4").stdout == "7 5\n"


@pytest.mark.parametrize(
    ("rule", "line"),
    [
        ("old-arguments", "tf.concat(1, [a, b])"),
        ("duplicate-flag", "tf.flags.DEFINE_string('log_dir', '', '')"),
        ("removed-api", "import scipy.misc; scipy.misc.imread(path)"),
        ("deprecated-import", "from scipy.misc import imread"),
    ],
)
def test_a_suppressed_line_stays(rule, line, tmp_path):
    result = migrate(tmp_path, f"{TF}{line}  # npumigrate: ignore[{rule}]\n")
    assert not result.changed
    assert not result.findings


def test_a_program_without_tensorflow_is_not_edited(tmp_path):
    code = "import numpy as np\nimport scipy.misc\nscipy.misc.imsave('a.png', np.load('a.npy').item())\n"
    assert not migrate(tmp_path, code).changed


def test_a_migrated_file_does_not_hide_the_undefined_flags_of_another(tmp_path):
    options = TF + "tf.flags.DEFINE_integer('size', 1, '')\nFLAGS = tf.flags.FLAGS\nFLAGS.first = 1\n"
    migrate_project(tmp_path, {"options.py": options})
    assert migrate(tmp_path, "from options import FLAGS\nFLAGS.second = 2\n").of("old-flags", "applied")


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    ("use", "printed"),
    [
        ("Batches(FLAGS.size).nth(1)", "cd"),
        ("list(range(FLAGS.size + 1))", "[0, 1, 2]"),
        ("tf.zeros([FLAGS.size, 1]).shape", "(2, 1)"),
        ("np.random.choice(1, size=FLAGS.size)", "[0 0]"),
    ],
)
def test_a_float_flag_that_is_used_as_a_count_keeps_its_integer_default(use, printed, tmp_path):
    (tmp_path / "batches.py").write_text(
        "class Batches:\n"
        "    def __init__(self, size):\n"
        "        self.size = size\n"
        "    def nth(self, index):\n"
        "        return 'abcdef'[index * self.size : (index + 1) * self.size]\n"
    )
    code = (
        f"{TF}import numpy as np\nfrom batches import Batches\n"
        f"tf.flags.DEFINE_float('size', 2, '')\nFLAGS = tf.flags.FLAGS\nprint({use})\n"
    )

    assert run_script(migrate(tmp_path, code).path).stdout == printed + "\n"
