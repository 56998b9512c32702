"""Well-known packages are added for a script, from a local index."""

import subprocess
from pathlib import Path

import pytest

from npumigrate.cli.main import main
from npumigrate.execution.runtime import RuntimeRequest, get_runtime

pytestmark = pytest.mark.tensorflow


@pytest.fixture
def run(tmp_path, monkeypatch, capfd, cache, pip_settings, wheels, users_python):
    def command(source, *args):
        Path("train.py").write_text(source)
        with pytest.raises(SystemExit) as ended:
            main(["run", "train.py", "--python", str(users_python), *args])
        stdout, stderr = capfd.readouterr()
        return ended.value.code, stdout, " ".join(stderr.split())

    pip_settings(f"[global]\nno-index = true\nfind-links = {wheels}\n")
    (tmp_path / "project" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    return command


def test_packages_are_added_once_and_shared(run, users_python):
    status, stdout, stderr = run("import tqdm, toml\nprint('ran')", "--install-only")
    assert (status, stdout) == (0, "")
    assert "Adding toml==0.10.0, tqdm==4.41.1, once" in stderr

    status, stdout, stderr = run("import tqdm\nprint(tqdm.__version__)")
    assert (status, stdout) == (0, "4.41.1\n")
    assert "Adding" not in stderr

    status, _, stderr = run("import tqdm, munch", "--no-install")
    assert status == 1
    assert "not installed: munch==2.5.0 --no-install" in stderr

    status, _, stderr = run("import tqdm\n__import__('MUNCH'.lower())")
    assert status == 0
    assert "Adding munch==2.5.0, once" in stderr
    assert not list(users_python.parents[1].rglob("tqdm*"))


def test_pins_are_honoured_where_they_work_and_nothing_else_is_taken(run, cache):
    Path("requirements.txt").write_text("tqdm==4.0\ntoml==0.1\ngreeter==1.0\n-e .\n")
    source = "import tqdm, toml\nprint(tqdm.__version__, toml.__version__)"

    assert run(source)[:2] == (0, "4.0 0.10.0\n")

    _, stdout, stderr = run(source)
    assert stdout == "4.0 0.10.0\n"
    assert "Adding" not in stderr
    assert not list(cache.rglob("greeter.py"))


def test_the_projects_own_package_wins_over_one_that_an_earlier_script_needed(run, monkeypatch):
    assert run("import tqdm, toml")[0] == 0
    Path("tqdm").mkdir()
    Path("tqdm/__init__.py").write_text("__version__ = 'own'\n")
    Path("examples").mkdir()
    monkeypatch.chdir("examples")

    assert run("import tqdm, toml\nprint(tqdm.__version__)")[:2] == (0, "own\n")


def test_a_pin_that_lacks_a_name_gives_way_to_the_table(run):
    Path("requirements.txt").write_text("tqdm==4.0\n")

    status, stdout, stderr = run("import tqdm\nif tqdm.__version__ == '4.0':\n    tqdm.auto\nprint(tqdm.__version__)")

    assert (status, stdout) == (0, "4.41.1\n")
    assert "another version than the project's tqdm==4.0" in stderr
    assert run("import tqdm\ntqdm.in_no_version")[0] == 1


def test_with_no_network_everything_is_named_and_the_script_runs(run, pip_settings, closed_address):
    pip_settings(f"[global]\nindex-url = http://{closed_address}/simple\n")

    status, stdout, stderr = run("def plot():\n    import tqdm, munch\nprint('ran')")

    assert (status, stdout) == (0, "ran\n")
    assert "not installed: munch==2.5.0, tqdm==4.41.1" in stderr
    assert stderr.count("could not be reached") == 1


def test_a_name_from_an_import_is_never_installed_or_advised(run, cache):
    status, _, stderr = run("import greeter")

    assert status == 1
    assert "--with greeter" not in stderr
    assert not cache.exists()


def test_nothing_is_written_into_a_folder_given_to_with(run):
    folder = Path("library")
    folder.mkdir()
    for file in (Path(__file__).parents[3] / "fixtures/runtime/source_package").glob("*.*"):
        (folder / file.name).write_bytes(file.read_bytes())
    with (folder / "backend.py").open("a") as backend:
        backend.write("\nopen('left-by-the-build', 'w').close()\n")
    before = sorted(folder.rglob("*"))

    assert run("import built", "--with", "./library")[0] == 0
    assert sorted(folder.rglob("*")) == before


def test_a_real_package_is_added_to_the_real_runtime(tmp_path, monkeypatch, capfd, runtime):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text("from easydict import EasyDict\nprint(EasyDict(rate=2).rate)")

    with pytest.raises(SystemExit) as ended:
        main(["run", "train.py", "--runtime", runtime.kind])

    assert (ended.value.code, capfd.readouterr().out) == (0, "2\n")
    bare = get_runtime(RuntimeRequest(kind=runtime.kind))
    assert subprocess.run([bare.python, "train.py"], env=bare.environment()).returncode == 1
