"""Synthetic folders in each of CANN's layouts."""

import pytest

RUN = "PROF_000001_20240101120000000_ABCDEF"
NEW = f"{RUN}/mindstudio_profiler_output"
OLD = f"{RUN}/device_0/summary"
EARLY, LATE = "20240101120100", "20240101120200"


@pytest.fixture
def folder(tmp_path):
    """Makes files of one task each, from their paths and durations."""

    def make(durations):
        for name, duration in durations.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"Op Name,OP Type,Task Duration(us)\nadd,Add,{duration}\n")
        return tmp_path

    return make


@pytest.mark.parametrize(
    "name",
    [
        "JOBABCDEF/summary/op_summary_0_1.csv",
        f"{OLD}/op_summary_0_1_1.csv",
        f"{OLD}/op_summary_0_1.csv",
        f"{OLD}/op_summary_0_1_1_{EARLY}.csv",
        f"{OLD}/op_summary_0_1_{EARLY}.csv",
        f"{NEW}/op_summary_{EARLY}.csv",
        "rank0_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv",
    ],
)
def test_each_layout_is_found_from_every_level(folder, report, name):
    root = folder({name: 5})
    for path in (root / name, *(root / name).parents):
        if path.is_relative_to(root):
            assert report(path)["total_us"] == 5


@pytest.mark.parametrize(
    ("read", "left"),
    [
        (f"{NEW}/op_summary_{LATE}.csv", f"{NEW}/op_summary_{EARLY}.csv"),
        (f"{NEW}/op_summary_{LATE}.csv", f"{NEW}/op_summary_slice_0_{EARLY}.csv"),
        (f"{NEW}/op_summary_{LATE}.csv", f"{OLD}/op_summary_0_1_{EARLY}.csv"),
        (f"{OLD}/op_summary_0_1_{LATE}.csv", f"{NEW}/op_summary_{EARLY}.csv"),
        (f"{OLD}/op_summary_0_1_{LATE}.csv", f"{OLD}/op_summary_0_1.csv"),
        (f"{NEW}/op_summary_{EARLY}.csv", f"{NEW}/op_summary_{EARLY} - 副本.csv"),
        (f"a_ascend_pt/{NEW}/op_summary_{EARLY}.csv", "a_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv"),
        (f"PROF_000001_{LATE}000_A/op_summary.csv", f"{NEW}/op_summary_{LATE}.csv"),
    ],
)
def test_two_exports_are_never_added_and_the_other_is_named(folder, report, read, left):
    result = report(folder({read: 5, left: 70}))
    assert result["total_us"] == 5
    assert any(part in result["notes"][0] for part in (left, RUN))


@pytest.mark.parametrize(
    "names",
    [
        (f"{NEW}/op_summary_slice_0_{LATE}.csv", f"{NEW}/op_summary_slice_1_{LATE}.csv"),
        (f"{NEW}/op_summary_slice_0_20240101120159.csv", f"{NEW}/op_summary_slice_1_{LATE}.csv"),
        (f"{OLD}/op_summary_0_1_1.csv", f"{OLD}/op_summary_0_2_1.csv"),
        (f"{OLD}/op_summary_0_1_{LATE}.csv", f"{RUN}/device_1/summary/op_summary_1_1_{EARLY}.csv"),
    ],
)
def test_the_parts_of_one_export_are_joined(folder, report, names):
    older = {f"{NEW}/op_summary_slice_{index}_20240101120001.csv": 900 + index for index in range(3)}
    durations = dict(zip(names, (5, 70), strict=True)) | (older if "slice" in names[0] else {})
    assert report(folder(durations))["total_us"] == 75


def test_a_copy_under_another_number_is_not_added(folder, report):
    assert report(folder({"op_summary_1.csv": 5, "op_summary_2.csv": 5}))["total_us"] == 5


def test_a_missing_slice_is_reported(folder, report):
    assert "Slice 0" in report(folder({f"op_summary_slice_1_{LATE}.csv": 5}))["notes"][0]


def test_other_tables_with_similar_names_are_passed_over(folder, report):
    root = folder({"kernel_details.csv": 5})
    (root / "step_trace_time.csv").write_text("Step,Computing,Free\n1,2,3\n")
    assert report(root)["iterations"] is None


def test_a_folder_not_yet_exported_gets_the_command(tmp_path, refusal):
    run = tmp_path / "my runs" / RUN
    (run / "device_0" / "data").mkdir(parents=True)
    (run / "host").mkdir()
    for path in (tmp_path, run, run / "device_0"):
        assert f"msprof --export=on --output='{run}'" in refusal(path)


def test_a_folder_of_something_else_is_refused(tmp_path, refusal):
    (tmp_path / "data").mkdir()
    assert "has no op_summary" in refusal(tmp_path)
