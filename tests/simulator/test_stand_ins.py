"""The stand-ins have the names, signatures and traps of the real packages."""

import json
from pathlib import Path

import pytest
from running import run_script

pytestmark = pytest.mark.tensorflow

PROGRAMS = Path(__file__).parents[2] / "fixtures" / "verify" / "contract"


def test_the_star_import_binds_the_real_names_with_the_real_signatures():
    expected = {}
    for line in (PROGRAMS / "names.txt").read_text().splitlines():
        name, _, signature = line.partition(" ")
        expected[name] = signature

    found = json.loads(run_script(PROGRAMS / "names.py", *expected).stdout)

    assert found["bound"] == sorted(name for name in expected if "." not in name)
    assert {name: found["signatures"][name] if signature else "" for name, signature in expected.items()} == expected


@pytest.mark.parametrize("program", ["npu_bridge_traps.py", "moxing_traps.py"])
def test_what_goes_wrong_with_the_real_package_goes_wrong_here(tmp_path, program):
    (tmp_path / "obs").mkdir()

    outcome = run_script(PROGRAMS / program, cwd=tmp_path, obs_root=tmp_path / "obs", env={"JOB_ID": ""})

    assert outcome.stdout.endswith("all hold\n")
