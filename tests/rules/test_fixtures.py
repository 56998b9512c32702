"""Every program under fixtures/rules. docs/adding-a-rule.md describes the comments that steer these tests."""

import json
import os
import re
import shlex

import pytest
from migrating import ROOT, command, write_project
from running import run_script

from npumigrate import migrate_source
from npumigrate.engine.registry import rules

FIXTURES = ROOT / "fixtures" / "rules"
CASES = sorted(FIXTURES.glob("*/*.before.py"))


def name_of(before):
    return f"{before.parent.name}/{before.name.removesuffix('.before.py')}"


def directive(before, key, default=""):
    match = re.search(rf"^# {key}: (.*)$", before.read_text("utf-8"), re.MULTILINE)
    return match[1] if match else default


def after_of(before):
    return before.with_name(before.name.replace(".before.", ".after."))


def kind_of(finding):
    if finding["fix"] != "manual":
        return finding["fix"]
    return "blocker" if finding["blocking"] else "advice"


def migrate_copy(before, folder):
    write_project(folder, {"main.py": before.read_bytes()})
    arguments = ["main.py", "--inplace", "--format=json", *shlex.split(directive(before, "options"))]
    if before.parent.name != "obs-staging":  # its block would bury what the other rules do
        arguments.append("--no-obs")
    printed = command(*arguments, cwd=folder)
    assert printed.status == 0, printed.errors
    again = json.loads(command(*arguments, cwd=folder).output)["files"][0]
    assert again["status"] == "unchanged", "a second migration must change nothing"
    return json.loads(printed.output)["files"][0]["findings"]


@pytest.mark.parametrize("before", CASES, ids=name_of)
def test_text_and_findings(before, tmp_path):
    findings = migrate_copy(before, tmp_path)
    migrated, after = (tmp_path / "main.py").read_bytes(), after_of(before)
    if os.environ.get("NPUMIGRATE_UPDATE_FIXTURES"):
        after.write_bytes(migrated) if migrated != before.read_bytes() else after.unlink(missing_ok=True)
    assert migrated.decode() == (after if after.exists() else before).read_bytes().decode()
    lines = enumerate(before.read_text("utf-8").split("\n"), 1)
    expected = {(number, mark[1]) for number, line in lines if (mark := re.search(r"# expect: ([\w-]+)", line))}
    own = [finding for finding in findings if finding["rule"] == before.parent.name]
    assert {(finding["line"], kind_of(finding)) for finding in own if finding["fix"] != "applied"} == expected


@pytest.mark.parametrize("before", [case for case in CASES if not directive(case, "run").startswith("no")], ids=name_of)
@pytest.mark.tensorflow
def test_on_tensorflow(before, tmp_path):
    migrate_copy(before, tmp_path / "after")
    migrated = run_script(tmp_path / "after" / "main.py", seeded=True)
    assert migrated.stdout, "a fixture must print what it computes"
    off_npu = [session.where for session in migrated.sessions if session.ran and not session.on_npu]
    assert len(off_npu) == int(directive(before, "sessions left", "0")), off_npu
    if not directive(before, "run").startswith("after"):
        write_project(tmp_path / "before", {"main.py": before.read_bytes()})
        assert run_script(tmp_path / "before" / "main.py", seeded=True).stdout == migrated.stdout


def test_fixture_folders_are_named_after_rules():
    assert {case.parent.name for case in CASES} <= {rule.name for rule in rules()}


@pytest.mark.parametrize("rule", [rule for rule in rules() if rule.example], ids=lambda rule: rule.name)
def test_example_shows_its_rule(rule):
    findings = migrate_source(rule.example, rule.example_settings).findings
    assert rule.name in {finding.rule for finding in findings}
