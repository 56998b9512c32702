"""The adapter's rules, on small made-up graphs."""

import itertools
import json
import random
from pathlib import Path

import pytest

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Location, Outcome
from npumigrate.verify.placement.clusters import find_clusters
from npumigrate.verify.placement.findings import check_placement, without_repeats
from npumigrate.verify.placement.forecast import forecast
from npumigrate.verify.placement.graph import Graph, after
from npumigrate.verify.placement.op_list import OpList
from npumigrate.verify.placement.report import as_json, summary

PLAIN = """
    Add Apply Assert AssignAdd Call Enter Exit Identity LoopCond MatMul Mean Merge NextIteration NoOp ReadVariableOp
    Switch VarHandleOp VariableV2
"""
OP_LIST = OpList(Path("ops.json"), {**dict.fromkeys(PLAIN.split(), False), "Gray": True})

# One op on each line: its name, type, inputs as NAME or NAME:KIND, and marks as +MARK. Weights start with w.
MODEL = """
    w1 VariableV2
    w2 VariableV2
    x Identity +fed
    first MatMul x w1
    middle Identity first
    second MatMul middle w2
    loss Mean second
    g2 MatMul loss middle
    g1 MatMul g2 x
    apply2 Apply w2:ref g2
    apply1 Apply w1:ref g1
"""


def record_of(text):
    rows = [line.split() for line in text.splitlines() if line.strip()]
    numbers = {row[0]: number for number, row in enumerate(rows)}
    table = []
    for number, (name, op_type, *rest) in enumerate(rows):
        inputs = [word.partition(":") for word in rest if not word.startswith("+")]
        marks = {word[1:].partition("=")[0]: word.partition("=")[2] or True for word in rest if word.startswith("+")}
        if "body" in marks:
            marks["body"] = [[marks["body"], number, {}]]
        table.append([number, name, op_type, number, [[numbers[source], 0, kind] for source, _, kind in inputs], marks])
    inputs_of_all = {word.partition(":")[0] for row in rows for word in row[2:]}
    updates = [number for name, number in numbers.items() if name.startswith("apply")]
    return {
        "event": "executed-ops",
        "pid": 1,
        "session": 1,
        "where": ["train.py", 99],
        "training": bool(updates),
        "fetches": [name for name in numbers if name not in inputs_of_all],
        "fed": [],
        "table": json.dumps(table),
        # An op's name stands for its line.
        "lines": [{"where": ["train.py", name]} for name in numbers],
        "weights": [number for name, number in numbers.items() if name.startswith("w")],
        "updates": updates,
    }


def forecast_of(text, op_list=OP_LIST, optimizer="NpuOptimizer", **options):
    entry = {"name": optimizer, "options": {key: {"field": "", "value": value} for key, value in options.items()}}
    session = dict.fromkeys(("where", "by_keras", "remapping", "memory_optimization", "passes", "text"))
    session.update(event="session", pid=1, session=1, optimizers=[entry])
    return forecast(Outcome(0, False, "", "", [session, record_of(text)]), op_list)


def alarms(result):
    return [(found.rule, found.severity, found.where.line) for found in check_placement(result)]


def changed(*replacements):
    text = MODEL
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return text


def in_the_middle(op_type, marks=""):
    return changed(("middle Identity first", f"middle {op_type} first {marks}"))


def test_input_summaries_and_what_follows_them_are_no_alarm():
    text = changed(("x Identity +fed", "raw Identity +fed\nroll Unlisted raw\nx Identity roll"))
    text += "summary ScalarSummary loss\nauc Unlisted second\nmean Mean auc\ntrain NoOp apply1:control"

    result = forecast_of(text)

    assert (alarms(result), result.training_step) == ([], "device")
    host_ops = as_json(result)["runs"][0]["full"]["host_ops"]
    assert {(op["line"], op["effect"]) for op in host_ops} == {
        (name, "harmless") for name in ("roll", "summary", "auc")
    }


def test_a_saver_is_no_alarm_even_if_more_ops_follow_it_than_precede_it():
    result = forecast_of("w VariableV2\nsave SaveV2 w +stateful\na Identity save:control\nb Identity a\nc Identity b")

    assert alarms(result) == []


@pytest.mark.parametrize(
    ("op_type", "marks", "rule", "severity"),
    [
        ("PyFunc", "+stateful", "py-func", "error"),
        ("Call", "+body=PyFunc", "py-func", "error"),
        # These depend on a list, or on packages, that may differ where the job runs.
        ("Unlisted", "", "host-op", "warning"),
        ("Call", "+body=Unlisted", "host-op", "warning"),
        ("Twice", "+custom", "host-op", "warning"),
        ("Identity", "+kept_on_host", "host-op", "warning"),
    ],
)
def test_an_op_in_the_middle_cuts_a_layer_off_from_its_update(op_type, marks, rule, severity):
    result = forecast_of(in_the_middle(op_type, marks))

    assert (alarms(result), result.training_step) == ([(rule, severity, "middle")], "error")
    (found,) = check_placement(result)
    assert "That separates w1 from an update" in found.message
    assert "mix_compile_mode=true" in found.remedy


def test_without_a_list_only_what_no_release_offloads_is_judged():
    assert alarms(forecast_of(in_the_middle("Unlisted"), None)) == []
    assert "without an op list" in summary(forecast_of(MODEL, None))
    assert alarms(forecast_of(in_the_middle("PyFunc"), None)) == [("py-func", "error", "middle")]
    assert alarms(forecast_of(in_the_middle("Twice", "+custom"), None)) == [("host-op", "warning", "middle")]


@pytest.mark.parametrize(
    "text",
    [
        in_the_middle("PyFunc", "+stand_in"),
        in_the_middle("MatMul", "+custom"),
        in_the_middle("Gray"),
        in_the_middle("SymbolicGradient", "+body=Add"),
        in_the_middle("Call", "+body=Add"),
        in_the_middle("DisableCopyOnRead"),
        # TensorFlow removes this, and computes the next one, before the adapter sees them.
        changed(("apply1 Apply w1:ref g1", "unused Unlisted g1\napply1 Apply w1:ref g1 unused:control")),
        changed(("g2 MatMul loss", "shape Shape second +known\naxes Unlisted shape\ng2 MatMul axes loss")),
    ],
)
def test_these_stay_on_the_device(text):
    result = forecast_of(text)

    assert (alarms(result), result.training_step) == ([], "device")


def test_python_in_a_branch_that_tensorflow_may_remove_does_not_fail_the_script():
    text = changed(("middle Identity first", "no Const\nbranch Switch first no\nmiddle PyFunc branch"))

    assert alarms(forecast_of(text)) == [("py-func", "warning", "middle")]


@pytest.mark.parametrize(
    ("op_type", "marks", "expected"),
    [
        ("PyFunc", "", ("py-func", "warning", "middle")),
        ("Gray", "", ("host-op", "warning", "middle")),
        ("Identity", "+kept_on_host", ("host-op", "note", "middle")),
    ],
)
def test_in_mixed_mode_a_cut_only_costs_time(op_type, marks, expected):
    result = forecast_of(in_the_middle(op_type, marks), mix_compile_mode=True)

    assert (alarms(result), result.training_step) == ([expected], "split")
    assert "to the host and back" in next(check_placement(result)).message


@pytest.mark.parametrize(("variable", "edge"), [("VariableV2", "ref"), ("VarHandleOp", "resource")])
def test_an_unlisted_update_pulls_its_variable_to_the_host(variable, edge):
    text = changed(("w1 VariableV2", f"w1 {variable}"), ("Apply w1:ref", f"SparseApplyMomentum w1:{edge}"))

    (full,) = check_placement(forecast_of(text))
    (mixed,) = check_placement(forecast_of(text, mix_compile_mode=True))

    assert (full.where.line, full.severity) == ("apply1", "warning")
    assert "takes w1 to the host" in full.message
    assert "dense" in full.remedy
    assert "mix_compile_mode" not in full.remedy
    assert "is not in white list" in mixed.message


def test_a_counter_behind_a_python_metric_falls_to_the_host():
    text = MODEL + "auc PyFunc second\ntotal VariableV2\ncount AssignAdd total:ref auc"

    (found,) = check_placement(forecast_of(text))

    assert (found.severity, found.where.line) == ("warning", "auc")
    assert "takes total to the host" in found.message


def test_a_model_can_lose_the_device_to_a_larger_cluster_that_reads_its_results():
    text = "w VariableV2\ny MatMul w +fed\nboxes Unlisted y\na Add boxes\nb Add a\nc Add b"

    (found,) = check_placement(forecast_of(text))

    assert "In the run that fetches c it takes w to the host" in found.message
    assert alarms(forecast_of(text.partition("\nb Add")[0])) == []


def test_one_gray_op_takes_its_loop_and_the_loop_around_it_in_mixed_mode():
    loops = """
        outer Enter first +loop=outer
        go LoopCond outer
        inner Enter outer go +loop=inner
        merge Merge inner next
        read Gray merge
        next NextIteration read
        left Exit merge
        step Add left
        middle Exit step"""

    result = forecast_of(changed(("middle Identity first", loops)), mix_compile_mode=True)

    (host_op,) = result.runs[0].mixed.host_ops
    assert {op.name for op in host_op.pulled} == {"outer", "go", "inner", "merge", "next", "left", "step", "middle"}
    (found,) = check_placement(result)
    assert "whole loop" in found.message
    assert "turn mix_compile_mode off" in found.remedy
    assert (
        forecast_of(changed(("middle Identity first", loops.replace("Gray", "Unlisted"))))
        .runs[0]
        .full.host_ops[0]
        .cuts_loop
    )


def test_strings_bind_ops_only_when_the_device_loops():
    text = MODEL + "text Add loss\nsummary ScalarSummary text:string\ncheck Assert summary:string"

    def pulled(**options):
        return [op.name for op in forecast_of(text, **options).runs[0].full.host_ops[0].pulled]

    assert (pulled(), pulled(iterations_per_loop=10)) == ([], ["text"])


@pytest.mark.parametrize(
    ("iterator", "offloads", "on_host"),
    [("IteratorV2", True, 0), ("IteratorV2", False, 2), ("OneShotIterator", True, 2)],
)
def test_only_an_initialisable_iterator_is_offloaded(iterator, offloads, on_host):
    text = changed(("x Identity +fed", f"data {iterator} +stateful\nx IteratorGetNext data:resource +stateful"))

    (run,) = forecast_of(text, enable_data_pre_proc=offloads).runs

    assert run.full.outcome == "device"
    assert sum(1 + len(host_op.pulled) for host_op in run.full.host_ops) == on_host


def test_python_on_the_input_matters_only_when_the_device_loops():
    text = changed(("x Identity +fed", "x PyFunc +fed")) + "IterationOp NoOp apply1:control"

    assert alarms(forecast_of(text)) == [("py-func", "note", "x")]
    assert alarms(forecast_of(text, iterations_per_loop=10)) == [("py-func", "warning", "x")]


@pytest.mark.parametrize(
    ("text", "options", "outcome"),
    [
        (MODEL + "data IteratorV2\nstart MakeIterator data:resource +stateful", {}, "host"),
        (in_the_middle("PyFunc"), {"optimizer": "Other"}, "host"),
        (in_the_middle("PyFunc"), {"use_off_line": False}, "host"),
        (in_the_middle("PyFunc"), {"mix_compile_mode": True, "in_out_pair": "[[['a'], ['b']]]"}, "unknown"),
        (MODEL, {"mix_compile_mode": True, "variable_placement": "Host"}, "device"),
    ],
)
def test_runs_and_options_that_change_the_rules(text, options, outcome):
    result = forecast_of(text, **options)

    assert (result.training_step, alarms(result)) == (outcome, [])


def test_a_call_that_the_rewriter_has_named_gets_one_finding():
    here, there = Location("train.py", 1), Location("train.py", 2)
    older = [RunFinding("unsupported-api", "warning", "old", where=where) for where in (here, there)]

    kept = without_repeats(older, [RunFinding("host-op", "warning", "new", where=here)])

    assert [(found.rule, found.message) for found in kept] == [("unsupported-api", "old"), ("unsupported-api", "new")]


@pytest.mark.parametrize("seed", range(40))
def test_clusters_close_no_cycle_and_no_two_neighbours_could_still_be_joined(seed):
    chance = random.Random(seed)
    lines = [f"n{i} Add +fed " + " ".join(f"n{j}" for j in range(i) if chance.random() < 0.12) for i in range(25)]
    graph = Graph(record_of("\n".join(lines)))
    refused = set(chance.sample(graph.ops, 5))

    clusters = [set(cluster) for cluster in find_clusters(graph, refused)]

    def has_cycle(group):
        """Whether a path leaves the group and comes back. Each other cluster runs as one op."""
        reached = {op for member in group for op, _ in member.outputs} - group
        for _ in graph.ops:
            reached = after(reached.union(*(cluster for cluster in clusters if cluster & reached)))
        return bool(reached & group)

    assert sorted(op.name for cluster in clusters for op in cluster) == sorted(op.name for op in {*graph.ops} - refused)
    assert not any(map(has_cycle, clusters))
    for first, second in itertools.permutations(clusters, 2):
        if any(op in second for member in first for op, _ in member.outputs):
            assert has_cycle(first | second)
