"""The rules' lists of names, against the TensorFlow that is installed."""

import json

import pytest
from npumigrate.rules.compat._flags import TAKEN
from npumigrate.rules.compat.unsupported_api import groups
from running import run_source

from npumigrate.frameworks.eager import VERSION_2_NAMES

pytestmark = pytest.mark.tensorflow

# Standalone Keras is not part of the runtime.
UNSUPPORTED = [name for name in groups() if name.startswith("tensorflow.")]
PROBE = """
import importlib, json
import tensorflow as tf
from absl import flags

def exists(name):
    home, _, last = name.rpartition(".")
    if ".python." in name:
        return hasattr(importlib.import_module(home), last)
    found = tf
    for part in name.split(".")[1:]:
        found = getattr(found, part, None)
    return found is not None

def clashes(name):
    try:
        tf.flags.DEFINE_string(name, "", "")
    except flags.DuplicateFlagError:
        return True
    return False

names, version_2, taken = json.loads(%r)
is_shimmed = hasattr(tf.compat.v2.random, "Generator")
print(json.dumps({
    "is_shimmed": is_shimmed,
    "missing": [name for name in names if not (is_shimmed and ".contrib." in name or exists(name))],
    "version_2": [name for name in version_2 if exists(name.replace(".", ".compat.v2.", is_shimmed))],
    "clashes": [name for name in taken + ["train_dir"] if clashes(name)],
}))
"""


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    lists = json.dumps([UNSUPPORTED, sorted(VERSION_2_NAMES), sorted(TAKEN)])
    return json.loads(run_source(PROBE % lists, tmp_path_factory.mktemp("probe")).stdout)


def test_unsupported_names_exist(probed):
    """TensorFlow 2 has no contrib, so only 1.15 can vouch for those."""
    assert probed["missing"] == []


def test_only_version_2_has_its_names(probed):
    assert probed["version_2"] == (sorted(VERSION_2_NAMES) if probed["is_shimmed"] else [])


def test_taken_flags_clash(probed):
    assert probed["clashes"] == sorted(TAKEN)
