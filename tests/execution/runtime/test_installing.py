import contextlib
import os
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

from npumigrate.errors import NpumigrateError
from npumigrate.execution.runtime import RuntimeRequest, base, get_runtime, steps
from npumigrate.execution.runtime.steps import StepError

pytestmark = pytest.mark.tensorflow

FIXTURES = Path(__file__).parents[3] / "fixtures" / "runtime"


@pytest.fixture
def refusing_server():
    """A mirror or proxy that notes each request and has nothing."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


def adding(python, *packages):
    return get_runtime(RuntimeRequest(python=str(python), packages=packages))


def output_of(runtime, code):
    return subprocess.check_output([runtime.python, "-c", code], env=runtime.environment(), text=True).strip()


def files_under(*folders):
    return {file for folder in folders for file in folder.rglob("*") if "__pycache__" not in file.parts}


def test_an_install_writes_only_inside_the_cache(tmp_path, monkeypatch, cache, pip_settings, wheels, users_python):
    # A source package makes pip start a second pip, which reads the settings by itself.
    with tarfile.open(tmp_path / "built-1.0.tar.gz", "w:gz") as archive:
        archive.add(FIXTURES / "source_package", "built-1.0")
    settings = {name: str(tmp_path / name) for name in ("prefix", "target", "root")} | {"user": "true"}
    lines = [f"{name} = {value}\n" for name, value in settings.items()]
    pip_settings(
        "".join([f"[global]\nno-index = true\nfind-links = {wheels}\nquiet = 1\n", *lines, "[install]\n", *lines])
    )
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name.upper()}", value)
    monkeypatch.chdir(tmp_path)
    watched = (tmp_path, users_python.parents[1])
    before = files_under(*watched)

    runtime = adding(users_python, "greeter", "./built-1.0.tar.gz")

    written = files_under(*watched) - before
    assert [file for file in written if not file.is_relative_to(cache)] == []
    assert "greeter-tool" in {file.name for file in written}
    assert output_of(runtime, "import built, greeter; print(greeter.__file__)").startswith(str(cache))


def test_first_use_installs_and_the_second_is_silent(monkeypatch, capsys, cache, pip_settings, wheels):
    ours = "{}.{}".format(*sys.version_info)
    monkeypatch.setitem(base.RECIPES, "tf2", base.Recipe("tf2", "2.15.1", (ours,), ("tensorflow",), "1 MB"))
    pip_settings(f"[global]\nfind-links = nowhere\n[install]\nno-index = true\nfind-links = {wheels}\n")

    runtime = get_runtime(RuntimeRequest(kind="tf2"))

    assert "Installing TensorFlow: done" in capsys.readouterr().err
    assert "shim" in runtime.description
    assert output_of(runtime, "import tensorflow; print(tensorflow.__file__)").startswith(str(cache))
    assert get_runtime(RuntimeRequest(kind="tf2")) == runtime
    assert capsys.readouterr() == ("", "")


def test_no_dependency_brings_in_a_strangers_moxing(cache, pip_settings, wheels, users_python):
    pip_settings(f"[global]\nno-index = true\nfind-links = {wheels}\n")
    with pytest.raises(NpumigrateError, match="The runtime is unchanged"):
        adding(users_python, "sneaky")
    assert not list(cache.rglob("moxing.py"))


def test_pips_index_and_proxy_are_used(cache, pip_settings, refusing_server, closed_address, users_python):
    proxy, seen = refusing_server
    pip_settings(f"[global]\nindex-url = http://{closed_address}/simple\nproxy = {proxy}\n")
    with pytest.raises(NpumigrateError, match="Check the names"):
        adding(users_python, "greeter")
    assert f"http://{closed_address}/simple/greeter/" in seen


def test_an_index_out_of_reach_gets_advice_without_the_password(cache, pip_settings, closed_address, users_python):
    pip_settings(f"[global]\nindex-url = http://me:secret@{closed_address}/simple\nretries = 1\n")
    with pytest.raises(NpumigrateError, match="could not be reached") as caught:
        adding(users_python, "greeter")
    assert "--python" in str(caught.value)
    assert "secret" not in str(caught.value)


@pytest.fixture
def python_must_be_downloaded(monkeypatch, pip_settings):
    monkeypatch.setitem(base.RECIPES, "tf2", base.Recipe("tf2", "2.15.1", ("3.7",), (), "1 MB"))


@pytest.mark.usefixtures("python_must_be_downloaded")
def test_the_channel_is_asked_through_the_proxy(monkeypatch, cache, refusing_server, closed_address):
    proxy, seen = refusing_server
    monkeypatch.setenv("HTTP_PROXY", proxy)
    with pytest.raises(NpumigrateError, match=r"--channel\s+URL"):
        get_runtime(RuntimeRequest(kind="tf2", channel=f"http://{closed_address}/forge"))
    assert seen
    assert all(path.startswith(f"http://{closed_address}/forge/") for path in seen)
    assert [path.suffix for path in cache.iterdir()] in ([], [".lock"])


@pytest.mark.usefixtures("python_must_be_downloaded")
@pytest.mark.parametrize(("version", "advice"), [("0.30.0", "Set SSL_CERT_FILE"), ("0.2.1", "Python 3.10 or 3.11")])
def test_advice_on_an_untrusted_channel_suits_the_installed_rattler(monkeypatch, cache, version, advice):
    def refuse(title, command, environment):
        raise StepError(title, "invalid peer certificate: UnknownIssuer")

    monkeypatch.setattr(base, "run_step", refuse)
    monkeypatch.setattr("importlib.metadata.version", lambda name: version)
    with pytest.raises(NpumigrateError) as caught:
        get_runtime(RuntimeRequest(kind="tf2"))
    assert advice in " ".join(str(caught.value).split())


def test_an_interrupted_step_ends_the_installers_children(monkeypatch):
    children = []

    def interrupt(text):
        if text.isdigit():
            children.append(psutil.Process(int(text)))
            raise KeyboardInterrupt
        return text

    monkeypatch.setattr(steps, "printable", interrupt)
    installer = "import subprocess as s; child = s.Popen(['sleep', '600']); print(child.pid, flush=True); child.wait()"
    with pytest.raises(KeyboardInterrupt):
        steps.run_step("Installing", [sys.executable, "-c", installer], os.environ)
    (child,) = children
    with contextlib.suppress(psutil.NoSuchProcess):
        assert child.status() == psutil.STATUS_ZOMBIE


def test_a_cache_that_cannot_be_made_is_named(cache, users_python):
    cache.write_text("a file")
    with pytest.raises(NpumigrateError, match="NPUMIGRATE_CACHE_DIR"):
        adding(users_python, "greeter")


def start_building(label):
    command = [sys.executable, FIXTURES / "slow_install.py", label]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def test_a_second_install_waits_for_the_first_and_uses_it(cache):
    with start_building("first") as first:
        assert first.stdout.readline() == "building\n"
        with start_building("second") as second:
            assert "waiting" in second.stderr.readline()
            assert first.communicate("go\n")[0] == "first\n"
            assert second.communicate("go\n")[0] == "first\n"


def test_an_interrupted_install_is_never_used_and_is_cleared_away(cache):
    with start_building("broken") as broken:
        assert broken.stdout.readline() == "building\n"
        broken.kill()
    with start_building("whole") as whole:
        assert whole.communicate("go\n")[0] == "building\nwhole\n"
    assert len([path for path in cache.iterdir() if path.is_dir()]) == 1
