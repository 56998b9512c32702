"""Which overlaps between the ranks' samples are faults, on made-up records. A letter is a sample."""

import pytest

from npumigrate.execution.file_use import FileUse
from npumigrate.execution.records import Outcome
from npumigrate.verify.checks.rank_samples import check_same_batches, check_samples
from npumigrate.verify.recording import Recording


def recording(batches, fed=True):
    records = [{"event": "samples", "fed": fed, "digests": " ".join(it), "where": None} for it in batches.split()]
    return Recording(Outcome(0, False, "", "", records), FileUse())


@pytest.mark.parametrize(
    ("ranks", "alone", "fed", "expected"),
    [
        (["ab ef", "cd gh"], "abcd efgh", True, []),
        (["ab cd", "cd ab"], "abcd cdab", True, []),  # the next epoch
        (["abcd abcd", "abcd abcd"], "abcd abcd", True, ["same-samples"]),  # all data is one batch
        (["ab ab", "ab ab"], "abab abab", True, ["samples-repeat"]),  # the data has equal rows
        (["ab cd", "ef gh"], "ab cd", True, ["batch-not-split"]),
        (["ab ef", "cd gh"], "ab cd", False, []),
        (["abcd efgh", "bcde fghi"], "abcd efgh", False, ["same-samples"]),
        (["abc abc", "abc abc"], "abc abc", False, ["samples-repeat"]),  # a queue of three samples
        (["ab", "cd", "ab", "cd"], "ab", False, ["samples-repeat"]),  # one step is too few to tell
        (["", ""], "", True, ["samples-not-seen"]),
    ],
)
def test_an_overlap_is_a_fault_unless_the_data_explains_it(ranks, alone, fed, expected):
    findings = check_samples([recording(rank, fed) for rank in ranks], recording(alone, fed), splits_batches=True)

    assert [finding.rule for finding in findings] == expected


@pytest.mark.parametrize(("second", "expected"), [("ba dc", ["warning"]), ("ab ce", [])])
def test_a_job_written_by_hand_may_sample_at_random(second, expected):
    assert [finding.severity for finding in check_same_batches([recording("ab cd"), recording(second)])] == expected
