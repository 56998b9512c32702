"""How rules/snippets/obs.py treats the command line, the working folder, endings and ranks."""

import signal
import tempfile

import pytest

from npumigrate.engine.snippets import Snippet, import_lines, with_dependencies

URLS = ("--data_url=obs://b/in/", "--train_url", "obs://b/out/")
CHECKPOINT = ["checkpoint", "m.data-00000-of-00001", "m.index"]
TRAIN = 'print(read("data/table.txt")); save("model/m")\n'
ARGUMENTS = 'print(" ".join(sys.argv[1:]))\n'
OWN = 'download("data", "--data_url", own=True), resume_and_upload("model", "--train_url", own=True)'


def test_does_nothing_without_the_jobs_arguments(job):
    more = 'hide_options("--num_gpus"), supply_option("--dir", "d"), sync_every(1), also_upload("/x")'
    job.script(ARGUMENTS + "print([os.getcwd(), 'moxing' in sys.modules, int(signal.getsignal(15))])", more=more)
    done = job.run("--num_gpus=1", cwd=job.code.parent, command=["code/main.py"])
    assert (done.stdout, done.stderr) == (f"--num_gpus=1\n['{job.code.parent}', False, 0]\n", "")


def test_hides_and_supplies_options(job):
    steps = 'hide_options("--data_url", "--train_url", "--num_gpus"), download(option("-d", "data"), "--data_url")'
    job.script(ARGUMENTS + 'read("lr=1/table.txt")', steps, 'supply_option("--save", "s"), supply_option("-d", "x")')
    assert job.run(*URLS, "--num_gpus", "8", "--train", "-d", "lr=1").stdout == "--train -d lr=1 --save s\n"


def test_argparse_keeps_the_options_that_it_defines(job):
    body = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--num_" + "gpus")
parser.add_subparsers().add_parser("fit").add_argument("--job_name")
args = parser.parse_args()
print(args.num_gpus + args.job_name)
"""
    job.script(body, more='hide_unknown_options("--data_url", "--train_url", "--num_gpus", "--job_name")')
    assert job.run("--num_gpus", "4", "fit", "--job_name=a", *URLS).stdout == "4a\n"


def test_the_scripts_own_url_options_become_folders(job):
    job.script(ARGUMENTS + TRAIN, OWN)
    assert job.run(*URLS, "fit").stdout == "--data_url=data --train_url model fit\n1 2 3\n"
    assert job.uploaded() == CHECKPOINT


@pytest.mark.parametrize(("env", "others"), [({}, []), ({"MA_JOB_DIR": "/job"}, ["log"])])
def test_the_scripts_own_url_options_may_be_local(job, env, others):
    body = 'save(option("--train_url", None) + "/m"); write("log"); time.sleep(0.2)'
    job.script(ARGUMENTS + body, OWN, "sync_every(0.02)")
    args = [f"--data_url={job.obs}/b/in", f"--train_url={job.out}"]
    assert job.run(*args, **env).stdout.split() == args
    assert job.uploaded() == sorted(CHECKPOINT + others)


@pytest.mark.parametrize("command", [["code/main.py"], ["-m", "code.main"]])
def test_a_job_may_start_above_its_code(job, command):
    job.code = job.code.rename(job.code.with_name("project"))
    job.put("__init__.py", "")
    job.put("late.py", "")
    job.put("../settings.json")
    late = "import project.late" if "-m" in command else "import late"
    job.script(TRAIN + f'{late}\nread(__file__); read(sys.argv[0]); read(option("-a", 0)); read(sys.argv[-1])')
    command = [word.replace("code", "project") for word in command]
    job.run(*URLS, "-a=project/late.py", "settings.json", cwd=job.code.parent, command=command)
    assert job.uploaded() == CHECKPOINT


@pytest.mark.parametrize(("start_in", "log"), [("..", "log"), (".", "code/log")])
def test_a_script_below_the_projects_top(job, start_in, log):
    steps = f'code_folder("..", "{start_in}"), resume_and_upload("model", "--train_url")'
    job.script(f'save("model/m"); write("{job.code}/log")', steps, name="src/main.py")
    job.run(*URLS, cwd=job.code.parent, command=["code/src/main.py"])
    assert job.uploaded() == sorted([*CHECKPOINT, log])
    (job.code / "log").unlink()
    job.script("", steps, name="src/main.py")
    job.run(*URLS, cwd=job.code.parent, command=["code/src/main.py"])
    assert (job.code / "log").exists()


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("1 / 0", 1),
        ("sys.exit(3)", 3),
        ("os._exit(4)", 4),
        ("import threading; threading.Thread(target=os._exit, args=(5,)).start(); time.sleep(100)", 5),
        ("os.chdir(os.getenv('HOME'))", 0),
        ("try:\n    os.kill(os.getpid(), 15); time.sleep(100)\nexcept: pass", -signal.SIGTERM),
        ("signal.signal(15, lambda *_: sys.exit(6)); os.kill(os.getpid(), 15); time.sleep(100)", 6),
    ],
)
def test_uploads_after_each_ending(job, ending, status):
    job.script(TRAIN + 'log = open("log", "w"); log.write("never closed")\n' + ending)
    job.run(*URLS, status=status)
    assert job.uploaded() == sorted([*CHECKPOINT, "log"])
    assert (job.out / "log").read_text() == "never closed"


def test_an_earlier_sigterm_handler_still_runs_and_what_it_saves_is_uploaded(job):
    before = 'signal.signal(15, lambda *_: sys.exit(write("last")))'
    job.script(TRAIN + "os.kill(os.getpid(), 15); time.sleep(100)", before=before)
    job.run(*URLS)
    assert job.uploaded() == sorted([*CHECKPOINT, "last"])


def test_sigterm_does_not_cut_the_upload_short(job):
    body = """
import threading
thread = threading.Thread(target=lambda: wait_for("b/out") or os.kill(os.getpid(), 15))
thread.daemon = True
thread.start()
"""
    job.script(TRAIN + body)
    job.run(*URLS, FAKE_DELAY=0.05, status=None)
    assert job.uploaded() == CHECKPOINT


def test_forked_workers_do_not_upload_and_keep_the_default_sigterm(job):
    body = """
for end in (sys.exit, os._exit):
    if not os.fork():
        end(int(signal.getsignal(15) != signal.SIG_DFL))
    assert os.wait()[1] == 0
assert not os.path.exists(os.environ["FAKE_OBS"] + "/b/out")
"""
    job.script(TRAIN + body)
    job.run(*URLS)
    assert len(job.calls("upload")) == 3


def test_waits_for_child_processes_but_not_for_a_manager(job):
    body = """
if __name__ == "__main__":
    context = multiprocessing.get_context("fork") if sys.version_info[0] > 2 else multiprocessing
    manager = context.Manager()
    context.Process(target=lambda: time.sleep(0.2) or write("late")).start()
"""
    job.script(body, before="import multiprocessing.util")
    with tempfile.TemporaryDirectory() as short_path:  # for the manager's socket
        job.run(*URLS, TMPDIR=short_path)
    assert job.uploaded() == ["late"]


def test_eight_ranks_download_once_and_the_first_uploads(job):
    together = """
write(os.environ["FAKE_OBS"] + "/ready/" + os.environ["RANK_ID"])
for rank in range(8):
    wait_for("ready/job-%d" % rank)
"""
    job.script('print(read("data/table.txt"))\nif os.environ["RANK_ID"] == "job-0": save("model/m")' + together)
    job.put(job.out / "earlier.txt")
    ranks = [job.start(*URLS, RANK_ID=f"job-{rank}", RANK_SIZE=8, FAKE_DELAY=0.05) for rank in range(8)]
    assert [job.finish(rank).stdout for rank in ranks] == ["1 2 3\n"] * 8
    assert [call.split()[2] for call in job.calls("download")] == ["obs://b/in", "obs://b/out"]
    assert [call.split()[0] for call in job.calls("upload")] == ["job-0"] * 3


def test_an_earlier_jobs_lock_means_nothing(job):
    job.script(TRAIN)
    job.run(*URLS, JOB_ID=1, RANK_ID=0, RANK_SIZE=2)
    job.put(job.obs / "b/in/table.txt", "new")
    assert job.run(*URLS, JOB_ID=1, RANK_ID=1, RANK_SIZE=2).stdout == "new\n"


def test_no_rank_hangs_when_the_download_fails(job):
    job.script(TRAIN, before="time.sleep = lambda seconds: None")
    ranks = [job.start(*URLS, RANK_ID=rank, RANK_SIZE=3, FAKE_FAIL="^download") for rank in range(3)]
    assert all("403" in job.finish(rank, 1).stderr for rank in ranks)


CHIEF = {"CM_CHIEF_IP": "host-a", "CM_CHIEF_DEVICE": 2, "CM_WORKER_SIZE": 16}


@pytest.mark.parametrize(
    ("env", "uploads"),
    [
        ({"RANK_ID": 3, "RANK_SIZE": 1}, True),
        ({"RANK_ID": 10, "RANK_SIZE": 16}, False),
        ({**CHIEF, "CM_WORKER_IP": "host-a", "ASCEND_DEVICE_ID": 2}, True),
        ({**CHIEF, "CM_WORKER_IP": "host-a", "ASCEND_DEVICE_ID": 0}, False),
        ({**CHIEF, "CM_WORKER_IP": "host-b", "ASCEND_DEVICE_ID": 2}, False),
    ],
)
def test_which_process_uploads(job, env, uploads):
    job.script(TRAIN)
    job.run(*URLS, **env)
    assert job.uploaded() == (CHECKPOINT if uploads else [])


def test_the_usual_steps_work_inside_a_function_and_bring_no_optional_code(job):
    found = {}
    for name in ("stage", "download", "resume_and_upload"):
        found.update(with_dependencies(Snippet("obs", name)))
    assert not {"Syncer", "without_options", "also_upload"} & found.keys()
    definitions = sorted(found.values(), key=lambda definition: definition.position)
    lines = import_lines({library for definition in definitions for library in definition.needed_libraries()})
    lines += [line for definition in definitions for line in definition.lines({})]
    lines += ['stage(__file__, download("data", "--data_url"), resume_and_upload("model", "--train_url"))']
    job.put("main.py", "\n    ".join(["def run():", *lines]) + "\nrun()\nfrom training import *\n" + TRAIN)
    job.run(*URLS)
    assert job.uploaded() == CHECKPOINT
