"""The config model, asked directly."""

import ast

import pytest
from migrating import write_project

from npumigrate.frameworks.config_sites import Family
from npumigrate.frameworks.configs import fields, usage
from npumigrate.frameworks.configs.entries import npu_entries
from npumigrate.frameworks.configs.helpers import HELPER_SLOTS, helper_calls
from npumigrate.frameworks.configs.options import all_stores, constant
from npumigrate.frameworks.configs.origins import config_ids, config_origins
from npumigrate.frameworks.configs.state import ConfigState, config_state, has_npu_code
from npumigrate.frameworks.device_choice import is_for_another_device
from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.frameworks.names import new_project
from npumigrate.frameworks.run_configs import has_session_config, run_config_state
from npumigrate.frameworks.sessions import session_sites

HEAD = "import tensorflow as tf\nfrom npu_bridge.npu_init import *\n"
MADE = "config = tf.ConfigProto()\n"
OPTIONS = "config.graph_options.rewrite_options"
ADD = f"entry = {OPTIONS}.custom_optimizers.add(name='NpuOptimizer')\n"
OPEN = "tf.Session(config=config)\n"


@pytest.fixture
def load(tmp_path):
    """Writes some files, each below the usual imports, and returns the module of `main.py`."""

    def load(main, **others):
        write_project(tmp_path, {f"{name}.py": HEAD + text for name, text in {"main": main, **others}.items()})
        return new_project().load((tmp_path / "main.py").resolve())

    return load


def last_expression(module):
    return module.tree.body[-1].value


def test_a_part_of_a_config_leads_to_where_it_is_made(load):
    module = load(f"{MADE}graph = config.graph_options\nrewrites = graph.rewrite_options\nrewrites.custom_optimizers")
    [origin] = config_origins(module, last_expression(module))
    assert module.source.code(origin.node) == "tf.ConfigProto()"


def test_a_part_that_refers_to_itself_ends_the_search(load):
    module = load(f"{MADE}while more:\n    config = config.graph_options\nconfig")
    assert {origin.name for origin in config_origins(module, last_expression(module))} == {"tensorflow.ConfigProto()"}


def test_a_config_has_one_identity_in_all_files(load):
    module = load("import lib\nlib.config", lib=MADE + ADD)
    [entry] = npu_entries(module.program.imported[0])
    assert config_ids(module, [last_expression(module)]) == entry.config_ids


@pytest.mark.parametrize(
    ("code", "state"),
    [
        (MADE, ConfigState.PLAIN),
        ("config = None\n", ConfigState.PLAIN),
        ("config = load()\n", ConfigState.UNKNOWN),
        (MADE + ADD, ConfigState.NPU),
        (MADE + "npu_config_proto(config)\n", ConfigState.NPU),
        (MADE + "Merge('custom_optimizers { name: \"NpuOptimizer\" }', config)\n", ConfigState.NPU),
        (MADE + "print('No NpuOptimizer in', config)\n", ConfigState.PLAIN),
        ("config = npu_config_proto() if use_npu else tf.ConfigProto()\n", ConfigState.NPU),
        ("config = npu_config_proto() if quick else tf.ConfigProto()\n", ConfigState.PLAIN),
    ],
)
def test_whether_a_config_has_the_optimizer(code, state, load):
    module = load(code + "config")
    assert config_state(module, last_expression(module)) is state


@pytest.mark.parametrize(
    ("given", "state"), [("npu_config_proto()", ConfigState.NPU), ("tf.ConfigProto()", ConfigState.PLAIN)]
)
def test_a_run_config_keeps_its_session_config_through_many_copies(given, state, load):
    copies = "run = run.replace(model_dir='here')\n" * 12
    module = load(f"run = tf.estimator.RunConfig(session_config={given})\n{copies}run")
    assert run_config_state(module, last_expression(module)) is state
    assert has_session_config(module, last_expression(module)) == (state is ConfigState.PLAIN)


def test_sessions_and_estimators_know_their_configs(load):
    module = load(
        "tf.Session('', None, first)\n"
        "options = {'config': second}\n"
        "tf.train.MonitoredTrainingSession(**options)\n"
        "tf.estimator.Estimator(model_fn, None, third)\n"
        "NPUEstimator(model_fn)\n"
    )
    sites = [*session_sites(module), *estimator_sites(module)]
    assert [(site.family, bool(site.given), [item.node.id for item in site.configs]) for site in sites] == [
        (Family.SESSION, True, ["first"]),
        (Family.MONITORED_SESSION, False, ["second"]),
        (Family.ESTIMATOR, True, ["third"]),
        (Family.NPU_ESTIMATOR, False, []),
    ]


def test_helper_calls_know_their_configs(load):
    module = load("npu_config_proto(config_proto=first)\nprint(init_resource(second))\n")
    found = [(item.given.id, item.is_statement) for item in helper_calls(module, HELPER_SLOTS)]
    assert found == [("first", True), ("second", False)]


def test_options_come_from_entries_and_run_configs(load):
    module = load(
        f"{MADE}{ADD}entry.parameter_map['precision_mode'].s = b'force_fp16'\n"
        f"other = {OPTIONS}.custom_optimizers.add(name='TensorRT')\nother.parameter_map['depth'].i = 3\n"
        "NPURunConfig(10, dump_config=DumpConfig(True))\n"
    )
    assert {store.key: constant(module, store.value) for store in all_stores(module)} == {
        "precision_mode": "force_fp16",
        "iterations_per_loop": 10,
        "dump_config": None,
        "enable_dump": True,
    }


@pytest.mark.parametrize(
    ("code", "traced"),
    [
        ("", []),
        (f"{OPTIONS}.remapping = 2\n", [True]),
        ("tf.ConfigProto().graph_options.rewrite_options.remapping = 2\n", []),
        ("def finish(options):\n    options.remapping = 2\n", [False]),
    ],
)
def test_grappler_stores_say_whether_their_config_is_known(code, traced, load):
    module = load(MADE + ADD + code + OPEN)
    stores = fields.grappler_stores(module, npu_entries(module)[0], fields.REMAPPING)
    assert [store.is_traced for store in stores] == traced


@pytest.mark.parametrize(
    ("code", "is_used", "is_soft", "is_helped"),
    [
        ("", False, False, False),
        (OPEN, True, False, False),
        ("config.allow_soft_placement = True\n" + OPEN, True, True, False),
        ("npu_config_proto(config)\n" + OPEN, True, True, True),
    ],
)
def test_what_happens_to_a_config(code, is_used, is_soft, is_helped, load):
    module = load(MADE + ADD + code)
    [entry] = npu_entries(module)
    assert bool(usage.used_entries(module)) == is_used
    assert fields.lacks_soft_placement(module, entry) != is_soft
    assert fields.helper_turns_remapping_off(module, entry) == is_helped


@pytest.mark.parametrize(
    ("test", "other_side", "expected"),
    [
        ("chip == 'npu'", "pass", True),
        ("chip != 'npu'", "pass", False),
        ("device == 1", "npu_config_proto()", True),
        ("device == 1", "run()  # not on the npu", False),
        ("device == 1", "print('not on the npu')", False),
        ("quick", "npu_config_proto()", False),
    ],
)
def test_a_branch_for_another_device(test, other_side, expected, load):
    module = load(f"if {test}:\n    {other_side}\nelse:\n    tf.Session()\n")
    assert is_for_another_device(module, module.nodes(ast.If)[0].orelse[0]) == expected


@pytest.mark.parametrize(
    "lib",
    [
        "Model = tf.estimator.Estimator\n",
        "from tensorflow.estimator import Estimator as Model\n",
        "Model = getattr(tf.estimator, 'Estimator')\n",
        "class Model(tf.estimator.Estimator):\n    pass\n",
    ],
)
def test_an_estimator_is_found_under_a_name_from_another_file(lib, load):
    module = load("from lib import Model\nModel(model_fn)\n", lib=lib)
    assert [site.title for site in estimator_sites(module)] == ["Estimator"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('print("NpuOptimizer")', False),
        ('print("NpuOptimizer", config)', False),
        ('log(dict(missing="NpuOptimizer"))', False),
        (f'{OPTIONS}.custom_optimizers.extend([Entry(name="NpuOptimizer")])', True),
        ('ParseDict({"custom_optimizers": [{"name": "NpuOptimizer"}]}, config)', True),
        (f'setattr({OPTIONS}.custom_optimizers.add(), "name", "NpuOptimizer")', True),
    ],
)
def test_the_word_is_npu_code_only_as_the_name_of_an_entry(tmp_path, code, expected):
    write_project(tmp_path, {"main.py": f"import tensorflow as tf\n{MADE}{code}\n"})
    assert has_npu_code(new_project().load((tmp_path / "main.py").resolve())) is expected
