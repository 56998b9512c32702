from migrating import ROOT

from npumigrate.tables import parse_toml


def test_the_wheel_lists_every_package():
    """The tests run from the source tree, so they would not notice a package that an install lacks."""
    folders = [
        path.parent.relative_to(ROOT) for top in ("npumigrate", "rules") for path in (ROOT / top).rglob("__init__.py")
    ]
    names = {".".join(folder.parts) for folder in folders if "stand_ins" not in folder.parts}
    listed = parse_toml((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    assert {name.replace("npumigrate.rules", "rules") for name in listed} == names
