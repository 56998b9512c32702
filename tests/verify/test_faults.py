"""A correct migration passes, and each kind of faulty one fails for its own reason."""

import pytest

pytestmark = pytest.mark.tensorflow

NAMED = 'entry.name = "NpuOptimizer"'
REWRITER_CONFIG = "from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig"
SECOND_ENTRY = 'config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")'


def with_option(key, assignment):
    return NAMED, f'{NAMED}\nentry.parameter_map["{key}"].{assignment}'


def test_a_correct_migration_agrees_bit_for_bit(project):
    project.add("original.py")
    project.add_migrated(with_option("precision_mode", 's = b"allow_mix_precision"'))
    before = project.contents()

    report = project.compare(backend="simulator")

    assert (report["verdict"], report["steps"], report["findings"]) == ("pass", 20, [])
    assert report["agreement"] == "identical"
    assert [session["options"] for session in report["sessions"]] == [{"precision_mode": "allow_mix_precision"}]
    losses = {side: curves["loss"] for side, curves in report["losses"].items()}
    assert len(losses["migrated"]) == 20
    assert losses["reference"] == losses["migrated"] != losses["rounded"]
    assert losses["rounded"] == pytest.approx(losses["migrated"], rel=0.05)
    assert [(metric["name"], metric["accuracy_loss"]) for metric in report["metrics"]] == [
        ("loss", 0),
        ("accuracy (evaluation)", 0),
    ]
    assert project.contents() == before


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("session-not-configured", ("tf.Session(config=config)", "tf.Session()")),
        ("npu-bridge-not-imported", ("from npu_bridge.npu_init import *", REWRITER_CONFIG)),
        ("optimizer-misspelt", ('"NpuOptimizer"', '"NPUOptimizer"')),
        ("optimizer-repeated", (NAMED, f"{NAMED}\n{SECOND_ENTRY}")),
        ("remapping-on", ("remapping = RewriterConfig.OFF", "remapping = RewriterConfig.ON")),
        ("illegal-option", with_option("precision_mode", 's = b"fp16"')),
        ("npu-switched-off", with_option("use_off_line", "b = False")),
    ],
)
def test_a_faulty_config_fails_although_the_numbers_agree(project, rule, fault):
    project.add("original.py")
    lines = project.add_migrated(fault).read_text().splitlines()

    report = project.compare("--steps", 2)

    assert (report["verdict"], report["agreement"], report.rules()) == ("fail", "identical", [rule])
    assert lines[report.finding(rule)["line"] - 1].startswith("sess = tf.Session(")


def test_an_unconfigured_session_that_the_run_never_reaches_warns(project):
    project.add("original.py")
    lines = project.add_migrated(("os.makedirs(", "later = tf.Session()\nos.makedirs(")).read_text().splitlines()

    report = project.compare("--steps", 2)

    assert (report["verdict"], report.rules()) == ("pass", ["session-not-migrated"])
    assert lines[report.finding("session-not-migrated")["line"] - 1] == "later = tf.Session()"


def test_memory_optimization_and_an_unknown_key_only_warn(project):
    project.add("original.py")
    project.add_migrated(
        ("memory_optimization = RewriterConfig.OFF", "constant_folding = 0"), with_option("sump_mode", 's = b"all"')
    )

    report = project.compare("--steps", 2)

    assert (report["verdict"], report.rules()) == ("pass", ["memory-optimization-on", "unknown-option"])
    assert "Did you mean dump_mode?" in report.finding("unknown-option")["message"]


def test_a_learning_rate_off_by_one_percent_fails_at_the_first_update(project):
    project.add("original.py")
    project.add_migrated(("(0.03,", "(0.0303,"))

    report = project.compare()

    assert report.rules() == ["results-differ"]
    assert report["first_difference"] == report["first_variable"] == {"step": 1, "name": "first"}
    assert project.compare("--tolerance", 0.05)["agreement"] == "within-tolerance"
    assert project.compare("--tolerance", 0.0001)["verdict"] == "fail"


def test_a_dropped_batch_fails_and_the_input_is_named(project):
    project.add("original.py")
    project.add_migrated(("range(0, 100, 20)", "range(0, 80, 20)"))

    report = project.compare()

    assert (report["verdict"], report["first_difference"]["step"]) == ("fail", 5)
    assert "input x:0 holds other data at step 5" in report.finding("results-differ")["message"]


def test_dropped_evaluation_samples_fail(project):
    project.add("original.py")
    project.add_migrated(("{x: features, y: labels}", "{x: features[:93], y: labels[:93]}"))

    report = project.compare()

    assert (report["verdict"], report["first_variable"]) == ("fail", None)
    assert report["first_difference"] == {"step": 20, "name": "accuracy (evaluation)"}


def test_nan_in_both_runs_is_no_agreement(project):
    project.add("original.py", None, ("1.0, 0.3, 1.0", "1.0, 0.3, np.nan"))

    report = project.verify("original.py", "--no-obs", "--backend", "cpu", "--steps", 2)

    assert (report["verdict"], report.rules()) == ("fail", ["nan"])
