"""Each kind of training loop is observed, stopped and compared."""

import pytest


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
    assert project.verify("dropping.py", "--original", "original.py", *quick).rules("error")[-1] == "results-differ"
