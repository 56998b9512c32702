"""What export decides before TensorFlow runs, and its warnings about atc."""

from pathlib import Path

import pytest
from migrating import command

from npumigrate.export.atc import atc_command, atc_warnings
from npumigrate.export.checkpoints import find_checkpoint

INDEX = b"entries" + bytes.fromhex("57fb808b247547db")
H5 = b"\x89HDF\r\n\x1a\n"
DATA = ".data-00000-of-00001"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"train.py": b"raise SystemExit('must not run')", "out/m-1.index": INDEX, f"out/m-1{DATA}": b"1"})


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


@pytest.mark.parametrize(
    "given", ["out", "out/m-1", "out/m-1.index", f"out/m-1{DATA}", "out/m-1.meta", "out/checkpoint"]
)
def test_every_name_of_a_checkpoint(given):
    # The state file names a checkpoint that has been renamed since.
    write({"out/m-1.meta": b"", "out/checkpoint": b'model_checkpoint_path: "old"'})
    assert find_checkpoint(Path(given)).files == {".index": Path("out/m-1.index"), DATA: Path(f"out/m-1{DATA}")}


@pytest.mark.parametrize("stored", [rb"/cache/out/\346\250\241-2", "D:\\\\out\\\\模-2".encode()])
def test_a_folder_means_its_newest_checkpoint_wherever_it_was_trained(stored):
    state = b'\xef\xbb\xbfmodel_checkpoint_path: "%s"\r\nall_model_checkpoint_paths: "m-1"\r\n' % stored
    write({"out/模-2.index": INDEX, f"out/模-2{DATA}": b"2", "out/checkpoint": state})
    assert find_checkpoint(Path("out")).path == Path("out/模-2")


def test_other_forms():
    write({"keras/best.hdf5": H5, "saved/saved_model.pb": b"", "saved/variables/variables.index": INDEX})
    write({f"saved/variables/variables{DATA}": b"1", "old.ckpt": INDEX})
    assert find_checkpoint(Path("keras")).files == {".h5": Path("keras/best.hdf5")}
    assert find_checkpoint(Path("saved")).path == Path("saved/variables/variables")
    assert find_checkpoint(Path("old.ckpt")).files == {"": Path("old.ckpt")}


@pytest.mark.parametrize(
    ("files", "checkpoint", "to", "message"),
    [
        ({}, "out/m", "m.pb", "no such checkpoint. The folder has m-1."),
        ({}, "nowhere/m", "m.pb", "no such checkpoint"),
        ({}, "obs://bucket/m", "m.pb", "Download it first"),
        ({}, "train.py", "m.pb", "is not a checkpoint"),
        ({"empty/log": b""}, "empty", "m.pb", "has no checkpoint"),
        ({"out/m-2.index": INDEX}, "out", "m.pb", "several checkpoints. Name one: m-1, m-2"),
        ({"out/m-2.index": INDEX}, "out/m-2", "m.pb", f"m-2{DATA} is missing"),
        ({"out/m-2.meta": b""}, "out/m-2", "m.pb", "m-2.index is missing"),
        ({"out/m-1.data-00000-of-00002": b""}, "out", "m.pb", "m-1.data-00001-of-00002 is missing"),
        ({"out/m-1.index": INDEX[:-1]}, "out", "m.pb", "damaged"),
        ({f"out/m-1{DATA}": b"version https://git-lfs.github.com/spec/v1"}, "out", "m.pb", "Git LFS pointer"),
        ({}, "out", "train.py", "is not a frozen graph"),
        ({}, "out", "out/m-1.index", "is not a frozen graph"),
        ({}, "out", "out", "is not a frozen graph"),
        ({}, "out", "train.py/m.pb", "not a folder that you can write to"),
    ],
)
def test_refused_before_anything_runs(files, checkpoint, to, message):
    write(files)
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    result = command("export", "train.py", "--checkpoint", checkpoint, "--to", to)
    assert result.status == 2
    assert message in result.errors
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_a_folder_named_export_is_still_migrated():
    write({"export/train.py": b"import tensorflow as tf\nsess = tf.Session()\n"})
    assert command("export", "--inplace").status == 0
    assert "npu_bridge" in Path("export/train.py").read_text()


def test_what_atc_refuses():
    def one(name, dtype, shape, fixed):
        return {"name": name, "dtype": dtype, "shape": shape, "fixed_shape": fixed, "where": None}

    model = {
        "inputs": [
            one("fine", "uint8", [None, 2], [1, 2]),
            one("count", "int32", [], []),
            one("wide", "float64", [None], [1]),
            one("open", "int32", [None, None], [1, 7]),
            one("empty", "bool", [0], [0]),
        ],
        "outputs": [{"name": "top:1"}],
        "ops": [{"type": "Relu", "where": None, "random": False, "text": False}],
    }
    found = [(finding.rule, finding.message) for finding in atc_warnings(model)]
    assert [rule for rule, _ in found] == ["atc-input-type", "atc-shape", "atc-shape"]
    assert all(name in message for name, (_, message) in zip(("wide", "open", "empty"), found, strict=True))
    assert atc_command(model, Path("m.pb"), None)[-2:] == [
        "--input_shape=fine:1,2;wide:1;open:1,7;empty:0",
        "--out_nodes=top:1",
    ]
