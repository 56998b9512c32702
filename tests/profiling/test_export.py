import pytest
from migrating import command
from rich.cells import cell_len

from npumigrate.profiling.msprof import tasks


@pytest.fixture
def synthetic(fixtures):
    return fixtures / "msprof" / "synthetic-910"


@pytest.mark.parametrize(("name", "total"), [("real-matmul-gelu", 174.32), ("real-one-kernel", 7.84)])
def test_a_real_export_agrees_with_the_vendors_own_statistics(fixtures, report, name, total):
    folder = fixtures / "msprof" / name
    ours, theirs = report(folder), report(next(folder.glob("op_statistic*")))
    assert ours["total_us"] == total
    assert ours["op_types"] == theirs["op_types"]


def test_the_idle_half_of_a_split_core_is_not_a_measurement(fixtures, report):
    matmul, gelu = (op["pipes"] for op in report(fixtures / "msprof" / "real-matmul-gelu")["slowest_ops"])
    assert (matmul["vec"], gelu["mac"], gelu["mte1"]) == (None, None, None)
    assert matmul["mac"] == pytest.approx(0.27, abs=0.02)
    assert gelu["vec"] == pytest.approx(0.15, abs=0.02)


def test_times_shares_and_bounds(synthetic, report):
    result = report(synthetic)
    assert (result["total_us"], result["communication_us"], result["aicore_time_us"]) == (2500, 500, 1500)
    assert [kind["type"] for kind in result["op_types"]] == ["Conv2D", "MatMul", "ArgMaxV2", "TransData"]
    assert [op["bound"] for op in result["slowest_ops"]] == ["compute", "memory", None, "memory"]
    busy = {"mac": 980, "vec": 160, "mte1": 440, "mte2": 740}
    assert result["pipes"] == pytest.approx({pipe: time / 1500 for pipe, time in busy.items()}, abs=1e-6)
    assert result["preprocessing"][0]["total_us"] == 90.5


def test_iterations_leave_out_initialization_and_compiling(synthetic, report):
    expected = {"count": 2, "mean_us": 4000, "gap_us": 1500, "forward_backward_us": 2000, "refresh_us": 500}
    assert report(synthetic)["iterations"] == expected


def test_each_finding_says_whose_threshold_it_passed(synthetic, report):
    assert {finding["rule"]: finding["threshold_source"] for finding in report(synthetic)["findings"]} == {
        "iteration-gap": "npumigrate",
        "ai-cpu": "vendor",
        "ai-cpu-64-bit": "vendor",
        "transdata": "npumigrate",
    }


def test_advice_names_the_flags_that_apply_it(synthetic, summary, tmp_path, report):
    remedies = {finding["rule"]: finding["remedy"] for finding in report(synthetic)["findings"]}
    assert "--loop-offload N" in remedies["iteration-gap"]
    assert "--aoe 2" in remedies["transdata"]  # Later chips have no mode 1.
    assert "--npu-ops" not in remedies["ai-cpu"]

    (tmp_path / "masks.csv").write_text(summary.replace("ArgMaxV2", "RandomUniform"), "utf-8")
    remedies = {finding["rule"]: finding["remedy"] for finding in report(tmp_path / "masks.csv")["findings"]}
    assert "--npu-ops" in remedies["ai-cpu"]


def test_a_table_without_types_or_pipes(tmp_path, report):
    (tmp_path / "kernel_details.csv").write_text(
        "Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Wait Time(us)\n"
        "1,trans_TransData_0,N/A,N/A,1736405443881000.000\t,100,0\n"
        "2,Conv2D1,N/A,N/A,1736405443881400.000\t,100,300\n"
        "2,hcom_allReduce__868_0_1,N/A,HCCL,1736405443881500.000\t,100,0\n"
    )
    result = report(tmp_path)
    findings = {finding["rule"]: finding for finding in result["findings"]}
    assert [kind["type"] for kind in result["op_types"]] == ["TransData", "Conv2D"]
    assert (result["iterations"]["mean_us"], result["iterations"]["gap_us"]) == (500, 300)
    assert "--aic-metrics PipeUtilization" in findings["no-pipe-metrics"]["remedy"]
    assert findings["task-waits"]["message"].startswith("50.0%")
    assert (result["aicore_time_us"], result["pipes"]["mac"]) == (None, None)


def test_a_baseline_is_compared_by_type(synthetic, summary, tmp_path, report):
    (tmp_path / "new.csv").write_text(summary.replace("1200.5", "700.5").replace("TransData", "Cast"), "utf-8")
    baseline = report(tmp_path / "new.csv", "--baseline", synthetic)["baseline"]
    changes = {change["name"]: change["delta_us"] for change in baseline["totals"] + baseline["op_types"]}
    assert {name: delta for name, delta in changes.items() if delta} == {
        "computing": -500,
        "Conv2D": -500,
        "Cast": 150.25,
        "TransData": -150.25,
    }
    assert baseline["notes"] == []


def test_a_baseline_of_another_length_is_pointed_out(synthetic, summary, tmp_path, report):
    (tmp_path / "long.csv").write_text(summary + summary.partition("\n")[2], "utf-8")
    assert "about 2 times" in report(tmp_path / "long.csv", "--baseline", synthetic)["baseline"]["notes"][0]


def test_totals_stay_exact_when_there_are_too_many_ops_to_keep(monkeypatch, tmp_path, report):
    monkeypatch.setattr(tasks, "_MOST_OPS", 40)
    rows = "".join(f"op{index},Add,{9000 if index == 3 else 1}\n" for index in range(1000))
    (tmp_path / "big.csv").write_text("Op Name,OP Type,Task Duration(us)\n" + rows)
    result = report(tmp_path / "big.csv")
    assert (result["total_us"], result["slowest_ops"][0]["name"]) == (9999, "op3")
    assert "may be too low" in result["notes"][0]


def test_the_report_fits_80_columns_and_names_stay_text(monkeypatch, synthetic, summary, tmp_path):
    monkeypatch.setenv("COLUMNS", "80")
    hostile = summary.replace("conv1/Conv2D", "[red]\x1b[2J" + "卷积" * 60 + "/Conv2D")
    (tmp_path / "a.csv").write_text(hostile, "utf-8")
    text = command("profile", tmp_path / "a.csv", "--baseline", synthetic).text
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "\x1b" not in text
    assert "[red]" in text
    assert "5 tasks, 2,500.000 us" in text
    assert "37.5%" in command("profile", synthetic).text


def test_options_of_the_other_form_are_refused(synthetic, fixtures, refusal):
    assert "--save is for a script" in refusal(synthetic, "--save", "x.pstats")
    assert "--baseline is for an msprof export" in refusal(fixtures / "slow_loader.py", "--baseline", synthetic)
    assert "--baseline" in refusal(synthetic, synthetic)
    assert "No such file" in refusal(synthetic / "missing")
