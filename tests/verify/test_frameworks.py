"""Each kind of training loop is observed, stopped and compared."""

import pytest

pytestmark = pytest.mark.tensorflow


@pytest.mark.parametrize(
    ("script", "metrics", "warning"),
    [
        ("monitored.py", {"loss"}, None),
        ("slim_queues.py", {"loss"}, "queue-runner"),
        ("estimator.py", {"loss", "loss (evaluation)"}, None),
        ("keras_fit.py", {"loss", "acc"}, "v1-control-flow"),
    ],
)
def test_an_endless_unseeded_script_passes(project, script, metrics, warning):
    project.add(f"frameworks/{script}")
    before = project.contents()

    report = project.verify(script, "--steps", 10)

    assert (report["verdict"], report["steps"], report["agreement"]) == ("pass", 10, "identical"), report["findings"]
    assert metrics <= {metric["name"].replace("accuracy", "acc") for metric in report["metrics"]}
    assert len(report["losses"]["rounded"]["loss"]) == 10
    assert warning is None or warning in report.rules("warning")
    assert project.contents() == before


def test_the_batch_that_static_batch_drops_is_excused_only_when_it_was_asked_for(project):
    short_batches = ("data.repeat().batch(8)", "data.batch(24).repeat()")
    project.add("frameworks/monitored.py", "original.py", short_batches)
    quick = ("--no-obs", "--backend", "cpu", "--steps", 4)

    report = project.verify("original.py", "--static-batch", *quick)

    assert (report["verdict"], report.rules(), report["first_difference"]["step"]) == ("pass", ["batch-dropped"], 3)
    project.add("frameworks/monitored.py", "dropping.py", (short_batches[0], "data.batch(24, True).repeat()"))
    unasked = project.verify("dropping.py", "--original", "original.py", *quick)
    assert unasked["verdict"] == "fail"
    assert "verify --static-batch accepts it" in unasked.finding("results-differ")["remedy"]


KERAS_QUICK = ("--static-batch", "--no-obs", "--backend", "cpu", "--steps", 12)


def test_keras_is_compared_up_to_the_dropped_batch_without_its_housekeeping(project):
    project.add("frameworks/keras_dataset.py", "original.py")

    report = project.verify("original.py", *KERAS_QUICK)

    assert (report["verdict"], report.rules()) == ("pass", ["batch-dropped"])
    loss = report["metrics"][0]
    assert (loss["name"], loss["step"], loss["accuracy_loss"]) == ("loss", 3, 0)
    names = {metric["name"].replace("mean_absolute_error", "mae") for metric in report["metrics"]}
    assert names == {"loss", "mae", "loss (evaluation)", "mae (evaluation)"}


def test_static_batch_does_not_excuse_dropped_evaluation_samples(project):
    project.add("frameworks/keras_dataset.py", "original.py")
    project.add("frameworks/keras_dataset.py", "dropping.py", ("batch(16)", "batch(16, drop_remainder=True)"))

    report = project.verify("dropping.py", "--original", "original.py", *KERAS_QUICK)

    assert report.rules("error") == ["evaluation-dropped"]
    assert "sees 96 samples, and 100" in report.finding("evaluation-dropped")["message"]


def test_keras_is_told_how_to_configure_its_own_session(project):
    project.add("frameworks/keras_dataset.py", "migrated.py", ("rows = ", "import npu_bridge\nrows = "))

    report = project.verify("migrated.py", "--backend", "cpu", "--steps", 1)

    assert "set_keras_session_npu_config()" in report.finding("session-not-configured")["remedy"]
