"""The text report."""

import math

import pytest

from npumigrate.verify.report.plot import plot


@pytest.mark.tensorflow
def test_a_failure_is_explained_within_80_columns(project):
    project.add("original.py")
    project.add_migrated(("(0.03,", "(0.06,"))

    status, stdout, stderr = project.command("migrated.py", "--original", "original.py")

    lines = stdout.splitlines()
    assert (status, lines[-1]) == (1, "FAIL  results-differ")
    assert all(len(line) <= 80 and line == line.rstrip() for line in lines)
    reference, migrated, accuracy_loss = map(
        float, next(line for line in lines if line.startswith("loss  ")).split()[1:4]
    )
    assert math.isclose(accuracy_loss, migrated - reference, rel_tol=0.06)
    flowing = " ".join(stdout.split())
    for words in ("variable first differs after step 1", "reference o migrated + fp16", "Nothing ran on an NPU"):
        assert words in flowing
    assert "agree" not in flowing
    assert "Running: fp16" in stderr


def test_the_plot_has_an_ascii_form_and_leaves_nan_out():
    curves = {"a": {1: 2.0, 2: 1.0, 3: 0.0}, "b": {1: 2.0, 2: math.nan, 3: math.inf}}

    legend, top, *_, bottom, _, steps = (line.plain for line in plot("loss", curves, 40, ascii_only=True))

    assert (legend, top, bottom) == ("loss   ... a   + b", "         2 ++...", "         0 +" + " " * 24 + "....")
    assert steps.split() == ["step", "1", "3"]
    assert plot("loss", {"a": {1: 1.0, 2: math.nan}}, 80, ascii_only=False) == []
