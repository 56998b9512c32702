import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npumigrate.report.hunks import changes, hunks, marked_lines

RUNS_OF_LINES = st.lists(st.tuples(st.sampled_from("abc "), st.integers(1, 60)), max_size=12)


def patched(old, new):
    lines = list(old)
    for hunk in reversed(list(hunks(old, new))):
        marked = marked_lines(hunk, old, new)
        start, end = hunk.extent.old_start, hunk.extent.old_end
        assert [line for mark, line in marked if mark != "+"] == old[start:end]
        lines[start:end] = [line for mark, line in marked if mark != "-"]
    return lines


@settings(deadline=None, max_examples=40)
@given(RUNS_OF_LINES, RUNS_OF_LINES)
def test_the_hunks_turn_the_old_lines_into_the_new(old_runs, new_runs):
    old, new = (list("".join(line * count for line, count in runs)) for runs in (old_runs, new_runs))
    assert patched(old, new) == new


def test_a_replaced_line_that_stands_again_further_down_is_one_change():
    block = ["b", "c", "d"]
    assert list(changes(["a", *block, "a", *block], ["new", *block, "a", *block])) == [(0, 1, 0, 1)]


def test_a_long_insertion_is_one_change():
    old = [f"old {number}" if number % 5 else "" for number in range(1, 2000)]
    added = [f"new {number}" if number % 7 else "" for number in range(1, 1000)]
    assert list(changes(old, old[:11] + added + old[11:])) == [(11, 11, 11, 11 + len(added))]


@pytest.mark.parametrize("between", ["x{} = 1", "x = 1", ""])
def test_time_grows_in_step_with_the_length(between):
    def seconds(edits):
        old, new = [], []
        for number in range(edits):
            kept = [between.format(number)] * 3
            old += ["session", *kept]
            new += ["config", "npu session", *kept]
        started = time.process_time()
        assert len(list(changes(old, new))) == edits
        return time.process_time() - started

    assert seconds(400) < 16 * seconds(50) + 0.3


def test_a_long_insertion_is_one_change_and_needs_no_difflib(monkeypatch):
    old = [f"old {number}" if number % 5 else "" for number in range(200)]
    block = [f"new {number}" if number % 4 else "" for number in range(1, 500)]
    monkeypatch.setattr("npumigrate.report.hunks.SequenceMatcher", None)
    assert list(changes(old, old[:10] + block + old[10:])) == [(10, 10, 10, 509)]
