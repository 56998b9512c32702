"""Blocks that the first release wrote keep their URLs."""

import ast
import json
import shutil

import pytest
from migrating import ROOT, migrate
from staging_blocks import KERNEL, steps_in

from npumigrate.staging.first_format import fingerprint

FIXTURES = ROOT / "fixtures/staging/first_release"
JOB = ("--data_url=obs://b/in", "--train_url=obs://b/out")
CHECKPOINT = ["checkpoint", "weights.data-00000-of-00001", "weights.index"]
DOWNLOAD, UPLOAD = "download('dataset', 'obs://b/in')", "resume_and_upload('model', 'obs://b/out')"
STEPS = {
    # no flags
    "job_urls.py": ["download('dataset', '--data_url')", "resume_and_upload('model', '--train_url')"],
    # --obs-data obs://b/in/ --obs-output /b/out
    "written_in.py": ["download('dataset', 'obs://b/in/')", UPLOAD],
    # --obs-data dataset=obs://b/in --obs-data ~/glove=obs://b/k=v --obs-output model=obs://b/out
    "named.py": [
        "download(folder='dataset', url='obs://b/in')",
        "download(folder=os.path.expanduser('~/glove'), url='obs://b/k=v')",
        "resume_and_upload(folder='model', url='obs://b/out')",
    ],
    # --obs-data dataset=job --obs-output model=job
    "named_job.py": [
        "download(folder='dataset', url='--data_url')",
        "resume_and_upload(folder='model', url='--train_url')",
    ],
    # --obs-data obs://b/in --obs-output obs://b/out, with the checkpoint beside the code
    "patterns.py": [DOWNLOAD, "resume_and_upload('.', 'obs://b/out')"],
    # --obs-data obs://b/in --obs-output weights*=obs://b/out
    "named_pattern.py": [DOWNLOAD, "resume_and_upload(folder='weights*', url='obs://b/out')"],
    # one of the two flags, in a script that imports moxing
    "data_only.py": [DOWNLOAD],
    "output_only.py": [UPLOAD],
}


@pytest.mark.parametrize("form", [(), ("--shared-helpers",)], ids=["inline", "shared"])
@pytest.mark.parametrize("name", STEPS)
def test_an_unedited_block_is_upgraded_and_runs(job, name, form):
    job.put("b/k=v/vectors.txt", "")
    local = {"dataset/table.txt": "1 2 3"} if name == "output_only.py" else {}
    job.migrate_with({"main.py": (FIXTURES / name).read_bytes(), **local}, *form)
    assert steps_in((job.folder / "main.py").read_text()) == STEPS[name]
    assert job.run(*JOB if "job" in name else ()).stdout == "1 2 3\n"
    assert job.uploaded() == ([] if name == "data_only.py" else CHECKPOINT)


def test_an_upgraded_script_resumes_from_what_the_old_block_uploaded(job):
    job.folder.mkdir()
    shutil.copy(FIXTURES / "job_urls.py", job.folder / "main.py")
    job.run(*JOB)
    shutil.rmtree(job.folder / "model")
    job.migrate_with({})
    assert job.run(*JOB).stdout == "1 2 3\nrestored rank -\n"


def test_a_notebooks_block_is_upgraded_and_runs(job):
    job.migrate_with({"train.ipynb": (FIXTURES / "notebook.ipynb").read_bytes()})
    cells = json.loads((job.folder / "train.ipynb").read_text())["cells"]
    assert steps_in("".join(cells[0]["source"])) == [DOWNLOAD, UPLOAD, "upload_after_each_cell()"]
    (job.folder / "main.py").write_text(KERNEL)
    assert job.run().stdout == "1 2 3\n"
    assert job.uploaded() == CHECKPOINT


@pytest.mark.parametrize(
    ("old", "new"),
    [("obs://b/out", "obs://b/mine"), ('print(open("dataset/table.txt").read())', "")],
    ids=["edited", "data-not-found"],
)
def test_a_block_that_cannot_be_upgraded_is_left_alone(tmp_path, old, new):
    code = (FIXTURES / "written_in.py").read_text().replace(old, new)
    assert not migrate(tmp_path, code, select=("obs-staging",)).changed


def test_the_fingerprint_never_changes():
    assert fingerprint(ast.parse('def f(a=None):\n    return a.b("数") + [1][0] if a else -1').body) == "498d5d0f"
