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
