"""The launcher, with real processes on made-up device files."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from migrating import ROOT, command

from npumigrate.engine import helper_text

LAUNCHER = "npumigrate_launch.py"
ADDRESSES = "".join(f"address_{n}=10.20.{n}.5\nnetmask_{n}=255.255.255.0\n" for n in range(8))
NPU_SMI = """\
#!/bin/sh
echo '| npu-smi 23.0.0                   Version: 23.0.0 |'
echo '| NPU   Name      | Health | Power(W) |'
echo '| 0     {}        | OK     | 68.1     |'
"""
REPORT = """\
import json, os, sys
facts = dict(os.environ, arguments=sys.argv[1:], folder=os.getcwd(), cores=sorted(os.sched_getaffinity(0)))
json.dump(facts, open("seen%s.json" % os.environ["RANK_ID"], "w"))
print("hello from", os.environ["RANK_ID"])
"""
# Each rank starts a child, and a grandchild that detaches itself and ignores polite signals.
FAMILY = """\
import os, signal, subprocess, time
rank = os.environ["RANK_ID"]
def announce(name):
    os.close(os.open("pid-%s-%s-%d" % (name, rank, os.getpid()), os.O_CREAT))
try:
    if not os.fork():
        if not os.fork():
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            announce("detached")
            time.sleep(100)
        os._exit(0)
    if not os.fork():
        announce("child")
        time.sleep(100)
    announce("rank")
    while not os.path.exists("go" + rank):
        time.sleep(0.02)
    exec(open("go" + rank).read())
except KeyboardInterrupt:
    open("interrupted" + rank, "w")
"""


class Server:
    """A folder that stands for a server: its devices, its hccn.conf and its npu-smi."""

    def __init__(self, folder, python):
        self.folder, self.python = folder, python
        self.env = {"PATH": str(folder / "bin")}
        (folder / "bin").mkdir(parents=True)
        (folder / "dev").mkdir()
        self.has_devices(range(8))
        self.has_chip("910B")
        self.write("hccn.conf", ADDRESSES)
        self.write("report.py", REPORT)
        self.write("family.py", FAMILY)
        assert command("launcher", folder).status == 0

    def write(self, name, content):
        (self.folder / "new").write_bytes(content if isinstance(content, bytes) else content.encode())
        (self.folder / "new").replace(self.folder / name)

    def has_devices(self, ids):
        for old in (self.folder / "dev").iterdir():
            old.unlink()
        for name in ("davinci_manager", "devmm_svm", *(f"davinci{n}" for n in ids)):
            (self.folder / "dev" / name).touch()

    def has_chip(self, name):
        self.write("bin/npu-smi", NPU_SMI.format(name))
        (self.folder / "bin/npu-smi").chmod(0o755)

    def start(self, *arguments, hangup=signal.SIG_DFL):
        words = [self.python, LAUNCHER, "--dev-folder", "dev", "--hccn-conf", "hccn.conf", *map(str, arguments)]
        return subprocess.Popen(
            words,
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, hangup),
        )

    def run(self, *arguments):
        launcher = self.start(*arguments)
        output, errors = launcher.communicate(timeout=100)
        assert launcher.returncode == 0, errors
        return output

    def refusal(self, *arguments, script="report.py"):
        launcher = self.start(*arguments, script)
        errors = launcher.communicate(timeout=100)[1]
        assert launcher.returncode == 2, errors
        assert "Traceback" not in errors
        assert not (self.folder / "npu_logs").exists()
        return errors

    def planned(self, *arguments):
        (entry,) = json.loads(self.run("--dry-run", *arguments, "report.py"))["server_list"]
        return [int(device["device_id"]) for device in entry["device"]]

    def seen(self):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("seen*.json"))]

    def start_family(self, *arguments, **options):
        launcher = self.start("--devices", 2, *arguments, "family.py", **options)
        wait_until(lambda: len(list(self.folder.glob("pid-*"))) == 6)
        return launcher

    def alive(self, kind="*"):
        found = []
        for path in self.folder.glob(f"pid-{kind}-*"):
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(int(path.name.rpartition("-")[2]))
                if process.status() != psutil.STATUS_ZOMBIE and process.cwd() == str(self.folder):
                    found.append(process)
        return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def server(tmp_path, bare_python):
    made = Server(tmp_path.resolve() / "训练 $(job)", bare_python)
    yield made
    for process in made.alive():
        process.kill()


def table(*servers):
    """Each server is a list of (device, rank)."""
    entries = [
        {
            "server_id": f"host-{index}",
            "device": [
                {"device_id": str(device), "device_ip": f"10.{19 + index}.{device}.5", "rank_id": str(rank)}
                for device, rank in devices
            ],
        }
        for index, devices in enumerate(servers)
    ]
    return json.dumps(
        {"status": "completed", "version": "1.0", "server_count": str(len(servers)), "server_list": entries}
    )


@pytest.mark.tensorflow
def test_eight_ranks_start_on_the_servers_python(server, runtime):
    server.python = runtime.python
    server.env.update(CM_WORKER_SIZE="4", CM_CHIEF_IP="10.0.0.1", RANK_ID="5", OWN="kept")

    assert server.run("report.py", "--devices", "a b", "--", "$HOME") == "hello from 0\n"

    ranks = server.seen()
    (logs,) = (server.folder / "npu_logs").iterdir()
    assert [(rank["RANK_ID"], rank["ASCEND_DEVICE_ID"]) for rank in ranks] == [(str(n), str(n)) for n in range(8)]
    for number, rank in enumerate(ranks):
        assert (rank["RANK_SIZE"], rank["JOB_ID"], rank["OWN"]) == ("8", ranks[0]["JOB_ID"], "kept")
        assert (rank["arguments"], rank["folder"]) == (["--devices", "a b", "--", "$HOME"], str(server.folder))
        assert not [name for name in rank if name.startswith("CM_")]
        assert rank["ASCEND_WORK_PATH"] == str(logs / f"rank_{number}")
        assert (logs / f"rank_{number}.log").read_text() == f"hello from {number}\n"
    written = json.loads(Path(ranks[0]["RANK_TABLE_FILE"]).read_text())
    devices = [{"device_id": str(n), "device_ip": f"10.20.{n}.5", "rank_id": str(n)} for n in range(8)]
    entry = {"server_id": os.uname().nodename, "device": devices}
    assert written == {"status": "completed", "version": "1.0", "server_count": "1", "server_list": [entry]}


@pytest.mark.tensorflow
def test_python_2_is_refused(server, python27):
    server.python = python27
    assert "Python 3.7 or later" in server.refusal()


def test_in_a_container_logical_and_physical_ids_differ(server):
    server.has_devices([4, 5, 6, 7])
    server.run("--device-ids", "6-7", sys.executable, "-m", "report")
    assert [(rank["ASCEND_DEVICE_ID"], rank["DEVICE_ID"]) for rank in server.seen()] == [("2", "6"), ("3", "7")]

    server.env["ASCEND_RT_VISIBLE_DEVICES"] = "1,2"
    server.run("report.py")
    assert [(rank["ASCEND_DEVICE_ID"], rank["DEVICE_ID"]) for rank in server.seen()] == [("0", "5"), ("1", "6")]
    assert len(list((server.folder / "npu_logs").iterdir())) == 2


def test_pinned_ranks_share_no_core(server):
    count = min(2, len(os.sched_getaffinity(0)))
    server.run("--pin-cpus", "--devices", count, "report.py")
    cores = [core for rank in server.seen() for core in rank["cores"]]
    assert len(cores) == len(set(cores)) >= count


@pytest.mark.parametrize(
    ("ending", "told"),
    [("raise ValueError('bad batch')", "ValueError: bad batch"), ("os.kill(os.getpid(), 9)", "killed by signal 9")],
)
def test_one_failing_rank_stops_every_process(server, ending, told):
    launcher = server.start_family("--grace", 0.2)
    server.write("go1", ending)
    errors = launcher.communicate(timeout=60)[1]
    assert (launcher.returncode, server.alive()) == (1, [])
    assert "Rank 1 on device 1" in errors
    assert told in errors


def test_a_rank_that_finishes_first_stops_nobody_and_nothing_outlives_the_job(server):
    launcher = server.start_family("--grace", 0.2)
    launcher.stdout.close()  # as after `| head`
    server.write("go0", "print('nobody reads this')")
    wait_until(lambda: len(server.alive("rank")) == 1)
    server.write("go1", "time.sleep(0.3); open('finished', 'w')")
    assert (launcher.wait(60), server.alive()) == (0, [])
    assert (server.folder / "finished").exists()


def test_ctrl_c_lets_ranks_clean_up_and_a_second_one_kills(server):
    launcher = server.start_family("--grace", 1000)
    launcher.send_signal(signal.SIGINT)
    wait_until(lambda: len(server.alive()) == 2)
    assert len(list(server.folder.glob("interrupted*"))) == 2
    assert launcher.poll() is None
    launcher.send_signal(signal.SIGINT)
    assert (launcher.wait(60), server.alive()) == (130, [])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_other_signals_stop_every_process(server, number):
    launcher = server.start_family("--grace", 0.2)
    launcher.send_signal(number)
    assert (launcher.wait(60), server.alive()) == (128 + number, [])


def test_under_nohup_a_hangup_stops_nothing(server):
    launcher = server.start_family("--grace", 0, hangup=signal.SIG_IGN)
    launcher.send_signal(signal.SIGHUP)
    server.write("go0", "time.sleep(0.3)")
    server.write("go1", "")
    assert launcher.wait(60) == 0


def test_a_killed_launcher_leaves_no_rank(server):
    launcher = server.start_family()
    assert len(server.alive("rank")) == 2
    launcher.kill()
    launcher.wait()
    wait_until(lambda: not server.alive("rank"))


def test_the_first_910_refuses_some_devices(server):
    assert "1, 2, 4 or 8 devices of a server, not on 3" in server.refusal("--devices", 3)
    assert "0-3 or all in 4-7, and 3, 4 do not" in server.refusal("--device-ids", "3,4")
    server.write("table.json", table([(0, 0), (1, 1), (2, 2)]))
    assert "not on 3" in server.refusal("--rank-table", "table.json")
    server.has_devices([3, 4, 5, 6, 7])
    assert "not on 5" in server.refusal()
    assert server.planned("--devices", 4) == [4, 5, 6, 7]


def test_a_later_chip_takes_any_count_and_an_unknown_one_must_be_named(server):
    server.has_chip("910B3")
    assert server.planned("--devices", 3) == [0, 1, 2]
    (server.folder / "bin/npu-smi").unlink()
    assert "add --chip A2" in server.refusal("--devices", 3)
    assert server.planned("--chip", "a2", "--device-ids", "4,3") == [3, 4]


def test_only_one_device_or_one_a2_server_needs_no_addresses(server):
    (server.folder / "hccn.conf").unlink()
    assert "hccn.conf does not exist" in server.refusal()
    assert server.planned("--devices", 1) == [0]
    assert server.planned("--chip", "A2") == list(range(8))


def test_what_is_not_there_is_refused(server):
    assert "more than the 8 here" in server.refusal("--devices", 16)
    assert "no device 9 here" in server.refusal("--device-ids", "0,9")
    assert "named twice" in server.refusal("--device-ids", "0-3,2")
    assert "use --device-ids" in server.refusal("--devices", "0,1")
    assert "job id '007'" in server.refusal("--job-id", "007")
    assert "absent.py: there is no such script" in server.refusal(script="absent.py")
    assert "absent.json: No such file" in server.refusal("--rank-table", "absent.json")
    server.has_devices([])
    assert "no Ascend device" in server.refusal()


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("10.20.1.5", "10.20.1", "hccn.conf, line 3: 'address_1=10.20.1' is not"),
        ("address_1=", "address_1 \x1b[2J", r"line 3: 'address_1 \x1b[2J"),
        ("address_1=", "# address_1=", "has no line address_1=IP"),
        ("address_1=", "address_0=", "line 3: device 0 already has another address"),
        ("10.20.1.5", "10.20.0.5", "10.20.0.5 to more than one device"),
    ],
)
def test_a_malformed_hccn_conf_is_refused(server, old, new, told):
    server.write("hccn.conf", ADDRESSES.replace(old, new))
    assert told in server.refusal()


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (table([(0, 0)])[:-1], "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", 'needs "server_list"'),
        (table([]), 'needs "device"'),
        (table([(0, 0)]).replace('"rank_id": "0"', '"rank_id": 0'), "a number in quotes"),
        (table([(0, 0)]).replace("completed", "initializing"), "initializing"),
        (table([(0, 0)]).replace('count": "1"', 'count": "2"'), '"server_count" is 2'),
        (table([(0, 0)]).replace("10.19.0.5", "10.19"), "needs an IP address"),
        (table([(0, 1), (1, 2)]), "no device has 0"),
        (table([(0, 0), (0, 1)]), "lists device 0 twice"),
        (table([(0, 0), (1, 2)], [(0, 1), (1, 3)]), "must follow each other"),
        (table([(8, 0)]), "no device 8 here"),
    ],
    ids=lambda value: value[:24],
)
def test_a_malformed_rank_table_is_refused(server, text, told):
    server.write("table.json", text)
    errors = server.refusal("--rank-table", "table.json")
    assert "table.json" in errors
    assert told in errors


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_give_the_same_job(server, encoding):
    server.write("hccn.conf", ADDRESSES.replace("\n", "\r\n").encode(encoding))
    assert server.planned() == list(range(8))
    server.write("table.json", table([(0, 0)]).encode(encoding))
    server.run("--rank-table", "table.json", "report.py")
    assert json.loads(Path(server.seen()[0]["RANK_TABLE_FILE"]).read_text("ascii")) == json.loads(table([(0, 0)]))


def test_each_of_two_servers_starts_its_own_ranks_of_one_job(server):
    server.write("table.json", table([(0, 0), (1, 1)], [(5, 2), (4, 3)]))
    server.env["RANK_TABLE_FILE"] = "table.json"
    assert server.run("report.py") == "hello from 2\n"  # found by the addresses in hccn.conf
    server.run("--server-id", "host-0", "report.py")

    ranks = server.seen()
    assert [rank["ASCEND_DEVICE_ID"] for rank in ranks] == ["0", "1", "5", "4"]
    shared = {(rank["RANK_SIZE"], rank["JOB_ID"], rank["RANK_TABLE_FILE"]) for rank in ranks}
    assert shared == {("4", ranks[0]["JOB_ID"], str(server.folder / "table.json"))}


def test_a_table_must_say_which_server_and_devices_are_meant(server):
    server.write("hccn.conf", "")
    server.write("table.json", table([(0, 0)], [(0, 1)]))
    assert "--server-id with one of: host-0, host-1" in server.refusal("--rank-table", "table.json")
    assert "Leave out --devices" in server.refusal(
        "--rank-table", "table.json", "--server-id", "host-1", "--devices", 2
    )


def test_the_manuals_table_is_accepted(server):
    text = (ROOT / "docs/launcher.md").read_text("utf-8").partition("```json")[2].partition("```")[0]
    server.write("table.json", text)
    assert server.run("--rank-table", "table.json", "report.py") == "hello from 0\n"


def test_the_command_upgrades_its_own_file_and_keeps_any_other(tmp_path):
    path = tmp_path / LAUNCHER
    assert "Wrote" in command("launcher", cwd=tmp_path).errors
    current = path.read_text()
    assert "up to date" in command("launcher", tmp_path).errors
    assert command(tmp_path, "--check", "--strict", "--distribute").status == 0

    edited = current.replace("default=15", "default=60")
    for text, told in ((edited, "was edited"), ("print('mine')\n", "not npumigrate's")):
        path.write_text(text)
        result = command("launcher", tmp_path)
        assert (result.status, path.read_text()) == (2, text)
        assert told in result.errors

    path.write_text(edited.replace(helper_text._checksum(current), helper_text._checksum(edited)))
    assert "Upgraded" in command("launcher", tmp_path).errors
    assert path.read_text() == current
    assert "is a file" in command("launcher", path).errors


def test_a_folder_named_launcher_is_still_migrated(tmp_path):
    (tmp_path / "launcher").mkdir()
    (tmp_path / "launcher/a.py").write_text("import tensorflow as tf\nsess = tf.Session()\n")
    assert "npu_bridge" in command("launcher", cwd=tmp_path).text
    assert not (tmp_path / LAUNCHER).exists()
    assert command("launcher", "--", ".", cwd=tmp_path).status == 0
    assert (tmp_path / LAUNCHER).exists()
