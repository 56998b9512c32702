"""Finding and reading CANN's op list."""

import json

import pytest

from npumigrate.verify.placement.op_list import find_op_list

NAME = "npu_supported_ops.json"


def write(file, **gray):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({name: {"isGray": value, "isHeavy": False} for name, value in gray.items()}))
    return file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_is_read_as_an_editor_saves_it(tmp_path, encoding):
    file = tmp_path / NAME
    file.write_bytes('{\r\n"Abs": {"isGray": false},\r\n"Where": {"isGray": true}, "Neg": {}}'.encode(encoding))

    assert find_op_list(file).is_gray == {"Abs": False, "Where": True, "Neg": False}


@pytest.mark.parametrize("layout", ["built-in/framework", "framework/built-in"])
def test_an_installed_cann_is_found_with_its_custom_packages(tmp_path, monkeypatch, layout):
    main = write(tmp_path / "opp" / layout / "tensorflow" / NAME, Abs=False, Where=True)
    write(tmp_path / "opp/vendors/mine/framework/tensorflow" / NAME, Where=False)
    write(tmp_path / "opp/vendors/unused/framework/tensorflow" / NAME, Unused=False)
    (tmp_path / "opp/vendors/config.ini").write_text("load_priority=gone, mine\n")
    write(tmp_path / "other/framework/tensorflow" / NAME, Twice=False)
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path / "opp"))
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(tmp_path / "other"))

    found = find_op_list(None)

    assert (found.file, found.is_gray) == (main, {"Abs": False, "Where": False, "Twice": False})
    assert find_op_list(write(tmp_path / "given.json", Neg=False)).is_gray == {"Neg": False}


def test_a_folder_without_a_list_gives_none(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path))

    assert find_op_list(None) is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"Abs": {"isGray": false},', "not valid JSON"),
        (b"", "not valid JSON"),
        (b"\x89PNG\xff\x00", "not valid JSON"),
        (b"[" * 200_000, "not valid JSON"),
        (b'["Abs"]', "not a JSON object"),
        (b"{}", "names no ops"),
        (b'{"Abs": true}', "'Abs' is not the entry of an op list"),
        (b'{"Abs": {"input0": {"dtype": "float16"}}}', "'Abs' is not the entry of an op list"),
        (b'{"Abs": {"isGray": "no"}}', "isGray of 'Abs' must be true or false"),
        (b" " * (11 * 2**20), "larger than 10 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.tensorflow
def test_a_malformed_list_is_refused_with_its_cause(project, content, cause):
    project.add("original.py")
    (project.folder / "ops.json").write_bytes(content)
    (project.folder / "pyproject.toml").write_text('[tool.npumigrate]\nop-list = "ops.json"\n')

    status, stdout, stderr = project.command("original.py")

    assert (status, stdout) == (2, "")
    assert "ops.json" in stderr
    assert cause in " ".join(stderr.split())
