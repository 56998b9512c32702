"""A table that was saved again gives the same figures, or a message that names the cause."""

import csv
import io
import itertools
import re

import pytest


def saved_again(text, delimiter, numbers, padded):
    def cell(value):
        return numbers(value) if re.fullmatch(r"[\d.]+", value) else value

    rows = [[cell(value) for value in row] for row in csv.reader(io.StringIO(text))]
    if padded:
        blank = [""] * len(rows[0])
        total = ["合计", *blank[1:9], cell("2500.0"), *blank[10:]]
        rows = [["性能数据", *blank[1:]], blank, *rows[:2], [], *rows[2:], blank, total]
    output = io.StringIO()
    csv.writer(output, delimiter=delimiter).writerows(rows)
    return output.getvalue()


NUMBERS = {
    "points": str,
    "commas": lambda value: value.replace(".", ","),
    "grouped points": lambda value: f"{float(value):,.3f}",
    "grouped commas": lambda value: f"{float(value):,.3f}".translate(str.maketrans(",.", ".,")),
}


@pytest.mark.parametrize("numbers", NUMBERS)
def test_the_figures_are_the_same(summary, tmp_path, report, numbers):
    file = tmp_path / "表 1.csv"
    file.write_text(summary, "utf-8")
    expected = report(file) | {"notes": None}
    for encoding, delimiter, padded in itertools.product(("utf-8-sig", "gbk", "utf-16"), ",;\t", (False, True)):
        file.write_bytes(saved_again(summary, delimiter, NUMBERS[numbers], padded).encode(encoding))
        assert report(file) | {"notes": None} == expected, (encoding, delimiter, padded)


def test_the_unit_comes_from_the_header(summary, tmp_path, report):
    (tmp_path / "a.csv").write_text(summary.replace("Task Duration(us)", "Task Duration (ms)"), "utf-8")
    assert report(tmp_path / "a.csv")["total_us"] == 2_500_000


def test_a_duration_that_was_not_measured_is_not_zero(summary, tmp_path, report):
    (tmp_path / "a.csv").write_text(summary.replace("1200.5", "N/A"), "utf-8")
    result = report(tmp_path / "a.csv")
    assert "Conv2D" not in [kind["type"] for kind in result["op_types"]]
    assert "1 row whose duration is N/A" in result["notes"][0]


def test_blank_cells_in_place_of_n_a_lose_no_task(tmp_path, report):
    (tmp_path / "a.csv").write_text("Name,Type,Accelerator Core,Duration(us)\nConv2D1,,,5\nTotal,,,5\n")
    assert report(tmp_path / "a.csv")["total_us"] == 5


@pytest.mark.parametrize(
    ("rows", "total"),
    [
        ("a,Add,AI_CORE,1.2 b,Mul,AI_CORE,3000 Summe,,,3001", 3001.2),
        ("Everything,,,5 a,Add,AI_CORE,2 b,Mul,AI_CORE,3", 5),
        ("a,Add,AI_CORE,2 b,Add,AI_CORE,3 Adds,,,5 c,Mul,AI_CORE,4 Muls,,,4 All,,,9", 9),
        ("a,,,1 b,,,2 c,,,4 All,,,7", 7),
        ("a,Add,AI_CORE,2 b,Mul,AI_CORE,3 c,Conv2D,AI_CORE,5", 10),
        ("a,Add,AI_CORE,2 b,Mul,AI_CORE,3 c,,,6", 11),
        (" ".join(f"op{number},,,1" for number in range(80)), 80),
    ],
)
def test_a_total_is_known_by_its_shape_and_its_sum(tmp_path, report, rows, total):
    (tmp_path / "a.csv").write_text("Name,Type,Accelerator Core,Duration(us)\n" + rows.replace(" ", "\n"))
    assert report(tmp_path / "a.csv")["total_us"] == total


def test_the_total_of_op_statistic_is_left_out(tmp_path, report):
    rows = "OP Type,Core Type,Count,Total Time(us)\nAdd,AI_CORE,1,2\nMul,AI_CORE,1,3\nAll ops,,2,5\n"
    (tmp_path / "a.csv").write_text(rows)
    assert report(tmp_path / "a.csv")["total_us"] == 5


def test_retitled_headers_give_the_same_figures(summary, tmp_path, report):
    header, _, rows = summary.partition("\n")
    results = []
    for titles in (header, header.replace("_", " ").title(), header.replace(" ", "_")):
        (tmp_path / "a.csv").write_text(f"{titles}\n{rows}", "utf-8")
        results.append(report(tmp_path / "a.csv"))
    assert results[0]["pipes"]["mac"] and results[0] == results[1] == results[2]


def test_a_row_that_lost_a_cell_gives_only_its_duration(summary, tmp_path, report):
    (tmp_path / "a.csv").write_text(summary.replace("1200.5,2,32,", "1200.5,32,"), "utf-8")
    result = report(tmp_path / "a.csv")
    assert (result["total_us"], result["slowest_ops"][0]["bound"]) == (2500, None)
    assert "missing from 1 row" in result["notes"][0]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "", "it is empty"),
        (lambda text: "a,b\n1,2\n", "no header"),
        (lambda text: text.partition("\n")[0], "a header but no rows"),
        (lambda text: "PK\x03\x04" + text, "Save it as CSV"),
        (lambda text: text.replace("Task Duration(us)", "Task Duration"), "has no unit"),
        (lambda text: text.replace("Task Duration(us)", "耗时"), "no column Task Duration(us)"),
        (lambda text: text.replace("Op Name", "算子"), "no column Op Name"),
        (lambda text: "OP Type,Core Type,Total Time(us)\nCast,AI_CORE,5\n", "no column Count"),
        (lambda text: text.replace("1200.5", "1200,5"), "line 3: 31 cells stand under 30 headers"),
        (lambda text: text.replace("1200.5", '"1200,5"'), "mixes decimal points"),
        (lambda text: text.replace("1200.5", "12.Mai"), "line 3: Task Duration(us) is '12.Mai'"),
        (lambda text: text.replace("1200.5", "1.200.500"), "line 3"),
        (lambda text: text.replace("1200.5", "-3"), "not an amount"),
        (lambda text: text + text, "line 7: the header comes again"),
        (lambda text: text[: text.index("1152250")], "cut short"),
        (lambda text: text[: text.index("28,28,16")], "cut short"),
        (lambda text: "Op Name,Task Duration(us)\na,N/A\n", "every duration is N/A"),
    ],
)
def test_damage_is_named(summary, tmp_path, refusal, damage, cause):
    (tmp_path / "a.csv").write_text(damage(summary), "utf-8")
    message = refusal(tmp_path / "a.csv")
    assert "a.csv" in message
    assert cause in message
