"""The table of old names, held to the real TensorFlow."""

import json

import pytest
from npumigrate.rules.compat import _old_names
from npumigrate.rules.compat._old_names import PACKAGES, old_names
from running import run_source

from npumigrate.frameworks.names import package_of
from npumigrate.tables import table

PROBE = """
import inspect, json, sys

def load(name):
    package, _, last = name.rpartition(".")
    found = {}
    try:
        exec("from %s import %s as it" % (package, last) if package else "import %s as it" % last, found)
    except ImportError:
        owner = load(package) if package else None
        return getattr(owner, last, None)
    return found["it"]

def parameters(function):
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []

loaded = {name: load(name) for name in json.load(open("names.json"))}
print(json.dumps({name: None if item is None else parameters(item) for name, item in loaded.items()}))
"""
NOT_IN_THE_RUNTIME = ("scipy", "sklearn")


@pytest.mark.tensorflow
def test_old_names_are_gone_and_replacements_exist(tmp_path, runtime):
    entries = [entry for entry in old_names().values() if package_of(entry.old) not in NOT_IN_THE_RUNTIME]
    if runtime.kind != "tf1":
        # The shim has only the parts of contrib that training scripts use.
        entries = [entry for entry in entries if ".contrib." not in f"{entry.old} {entry.new}"]
    new = [
        f"{entry.new}{member}"
        for entry in entries
        if entry.new
        for member in ("", *map(".{}".format, entry.only or ()))
    ]
    (tmp_path / "names.json").write_text(json.dumps([*new, *(entry.old for entry in entries)]))
    found = json.loads(run_source(PROBE, tmp_path).stdout)
    assert [name for name in new if found[name] is None] == []
    assert [entry.old for entry in entries if found[entry.old] is not None] == []
    assert [entry.old for entry in entries if not set(entry.keywords.values()) <= set(found.get(entry.new) or ())] == []


def test_every_package_in_the_table_is_looked_at():
    assert {
        package_of(name) for name in (*old_names(), *table(_old_names.__file__, "old_names")["needs_from_import"])
    } == PACKAGES
