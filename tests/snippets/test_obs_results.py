"""What rules/snippets/obs.py downloads, uploads and brings back."""

import json

import pytest

URLS = ("--data_url=obs://b/in/", "--train_url", "obs://b/out/")
CHECKPOINT = ["checkpoint", "m.data-00000-of-00001", "m.index"]
TRAIN = 'print(read("data/table.txt")); save("model/m")\n'


def test_finds_results_wherever_they_were_put_and_nothing_else(job):
    job.put("notes.txt")
    job.put("log.txt")
    job.script(
        TRAIN
        + """
os.system("mkdir report; echo 1 > report/scores.txt; echo more >> log.txt")
write("a.tmp"); os.rename("a.tmp", "renamed.npy")
write(os.environ["TMPDIR"] + "/logs/events")
for name in ("model/net.py", "__pycache__/a.pyc", "kernel_meta_1/a.o", "fusion_result.json", "data/table.txt",
             "env/pyvenv.cfg", "env/lib/a.txt", ".git/index", "../beside.txt", os.environ["HOME"] + "/private"):
    write(name)
os.symlink(os.environ["HOME"], "home"); os.symlink("/", "root"); os.symlink("..", "up")
os.symlink("gone", "model/dangling"); os.symlink("report", "latest"); os.mkfifo("model/pipe")
""",
        more='also_upload(os.environ["TMPDIR"] + "/logs")',
    )
    done = job.run(*URLS)
    assert job.uploaded() == sorted([*CHECKPOINT, "report/scores.txt", "log.txt", "renamed.npy", "logs/events"])
    assert "net.py" in done.stderr and "table.txt" in done.stderr


def test_follows_a_link_to_another_disk(job):
    (job.top / "disk").mkdir()
    (job.top / "disk/loop").symlink_to(job.top / "disk")
    (job.code / "samples").symlink_to(job.top / "disk")
    job.script('write("samples/1.png")')
    job.run(*URLS)
    assert job.uploaded() == ["samples/1.png"]


@pytest.mark.parametrize("folder", ["'/'", "os.environ['HOME']"])
def test_refuses_a_home_folder_as_the_output_before_training(job, folder):
    job.script(TRAIN, f'upload({folder}, "--train_url")')
    assert "a folder of its own" in job.run(*URLS, status=1).stderr


def test_does_not_search_a_code_folder_that_is_home(job):
    job.script(TRAIN + 'write(".history")')
    assert "a home or system folder" in job.run(*URLS, HOME=job.code).stderr
    assert job.uploaded() == CHECKPOINT


def test_a_pattern_picks_a_checkpoint_from_a_shared_folder(job):
    job.script(
        'save(HOME + "/m"); write(HOME + "/z")', 'upload(HOME + "/m*", "--train_url")', before=f"HOME = '{job.home}'"
    )
    job.run(*URLS)
    assert job.uploaded() == CHECKPOINT


def test_says_loudly_that_nothing_was_uploaded(job):
    job.script("")
    assert "WARNING: NOTHING WAS UPLOADED to obs://b/out" in job.run(*URLS).stderr


def test_several_inputs_and_outputs(job):
    job.put(job.obs / "b/bert/m.index", "bert")
    job.script(
        TRAIN + 'print(read("bert/m.index")); write("model/samples/1.png")',
        more='download("bert", "s3://b/bert"), upload("model/samples", "obs://b/samples")',
    )
    assert job.run(*URLS).stdout == "1 2 3\nbert\n"
    assert (job.uploaded(), job.uploaded(job.obs / "b/samples")) == (CHECKPOINT, ["1.png"])


@pytest.mark.parametrize("url", ["obs://b/in/table.txt", "{obs}/b/in/", "{obs}/b/in/table.txt"])
def test_takes_folders_and_files_from_obs_or_disk(job, url):
    job.script(TRAIN)
    assert job.run("--data_url", url.format(obs=job.obs)).stdout == "1 2 3\n"


@pytest.mark.parametrize("url", ["obs://b/missing", "obs://b/empty", "{obs}/b/missing", "{obs}/b/empty"])
def test_stops_at_once_without_data(job, url):
    (job.obs / "b/empty").mkdir()
    url = url.format(obs=job.obs)
    job.script("print('started')")
    done = job.run("--data_url", url, status=1)
    assert (done.stdout, done.stderr.splitlines()[-1]) == ("", f"There is no data at {url}")


def test_local_paths_need_no_moxing_and_may_be_the_folders_themselves(job):
    job.script(TRAIN + "print('moxing' in sys.modules)")
    assert job.run("--data_url", job.obs / "b/in", "--train_url", job.out).stdout == "1 2 3\nFalse\n"
    assert job.uploaded() == CHECKPOINT
    assert "uploaded 3" in job.run("--data_url=data", "--train_url=./model/").stderr


def test_moxing_does_not_silence_the_scripts_logging(job):
    job.script("import logging\nlogging.basicConfig(level=logging.INFO)\nlogging.info('heard')")
    assert "heard" in job.run(*URLS).stderr


def test_odd_names_go_up_and_come_back(job):
    odd = "数据 'b' $x {y} %s [z]=1"
    job.put(job.obs / f"b/{odd}/表 1.txt", "4")
    names = f'ODD = "{odd}"'
    steps = 'download(ODD, "obs://b/" + ODD), resume_and_upload(ODD + "2", "--train_url")'
    job.script('save(ODD + "2/模 型", 7); write("结 果/" + ODD, read(ODD + "/表 1.txt"))', steps, before=names)
    job.run(f"--train_url=obs://b/out/{odd}")
    job.wipe()
    job.script('print(restore(ODD + "2")); print(read("结 果/" + ODD))', steps, before=names)
    assert job.run(f"--train_url=obs://b/out/{odd}").stdout == "7\n4\n"


def test_a_resume_puts_results_back_and_uploads_only_what_is_new(job):
    job.script(TRAIN + 'write("logs/a.txt", "a")')
    job.run(*URLS)
    job.wipe()
    job.script('print(restore("model")); print(read("logs/a.txt")); print(len(os.listdir("model"))); write("b")')
    assert "uploaded 1 file" in job.run(*URLS).stderr
    job.wipe()
    assert job.run(*URLS).stdout == "1\na\n3\n"


@pytest.mark.parametrize("folder", ["data", "."])
def test_a_resume_replaces_neither_code_nor_data(job, folder):
    inside = "" if folder == "data" else "data/"
    for name in ("net.py", "settings.json", f"{inside}table.txt", f"{inside}x.npy", f"{inside}old.txt", "checkpoint"):
        job.put(job.out / name, "old")
    job.put(job.obs / "b/in/x.npy", "new")
    mine = [f"{folder}/{name}" for name in ("net.py", "settings.json")]
    for name in [*mine, f"{folder}/checkpoint"]:
        job.put(name, "new")
    job.script("", f'resume_and_upload("{folder}", "--train_url"), download("data", "--data_url")')
    assert "not brought back" in job.run(*URLS).stderr
    texts = [(job.code / name).read_text() for name in [*mine, "data/x.npy", "data/table.txt", f"{folder}/checkpoint"]]
    assert texts == ["new", "new", "new", "1 2 3", "old"]
    assert not (job.code / "data/old.txt").exists()


def test_a_cache_of_the_last_jobs_data_does_not_come_back(job):
    job.script('print(os.path.exists("data/cache.npz")); write("data/cache.npz")')
    job.run(*URLS)
    job.wipe()
    assert job.run(*URLS).stdout == "False\n"


@pytest.mark.parametrize("between", ["", "next job"])
def test_results_of_one_name_stay_apart(job, between):
    first = 'write("log", "code"); write("other-log", "other")\n'
    second = 'write("model/log", "model"); write("model/x", "file"); write("x/1", "folder")\n'
    check = 'print(" ".join(map(read, ["log", "other-log", "x/1", "model/log", "model/x"])))'
    for body in [first, second, check] if between else [first + second, check]:
        job.wipe()
        job.script(body)
        done = job.run(*URLS)
    assert done.stdout == "code other folder model file\n"


@pytest.mark.parametrize("sync", ["", "sync_every(100)"])
def test_several_folders_may_share_a_url(job, sync):
    more = f'upload(os.environ["TMPDIR"] + "/m*", "--train_url"), upload("", "--train_url"), {sync}'
    job.script('save("model/m", 1); save(os.environ["TMPDIR"] + "/m", 2); save("./m", 3)', more=more)
    job.run(*URLS)
    job.wipe()
    for name in CHECKPOINT:
        (job.top / "tmp" / name).unlink()
    job.script('print([restore("model"), restore(os.environ["TMPDIR"]), restore(".")])', more=more)
    assert job.run(*URLS).stdout == "[1, 2, 3]\n"


def test_a_resume_skips_what_has_no_place(job):
    for name in ("file/a.index", "folder", "far.index"):
        job.put(job.out / name)
    job.put(job.out / ".obs-staging-paths.json", json.dumps({"../far.index": "far.index"}))
    job.put("model/file")
    job.put("model/folder/a")
    job.script("")
    assert "far.index, file/a.index, folder" in job.run(*URLS).stderr
    assert not (job.code.parent / "far.index").exists()


def test_passing_failures_are_retried(job):
    job.script(TRAIN)
    job.run(*URLS, FAKE_FAIL="^(upload|download)", FAKE_FAIL_EVERY=3)
    assert job.uploaded() == CHECKPOINT


def test_a_failed_upload_fails_the_job_and_no_file_names_the_broken_checkpoint(job):
    job.script(TRAIN + 'write("log"); sys.stdout.close()')
    done = job.run(*URLS, status=1, FAKE_FAIL="^upload.*data-0")
    assert "403 Forbidden" in done.stderr and "to obs://b/out" in done.stderr
    assert job.uploaded() == ["log", "m.index"]


def test_results_go_up_even_if_the_table_of_their_paths_cannot(job):
    job.script(TRAIN + 'write("log"); time.sleep = lambda seconds: None')
    assert "a resume may put files in the wrong folder" in job.run(*URLS, FAKE_FAIL="paths.json").stderr
    assert job.uploaded() == sorted([*CHECKPOINT, "log"])


def test_many_files(job):
    job.script('for n in range(200): write("samples/%d" % n)')
    job.run(*URLS)
    assert len(job.uploaded()) == len(job.calls("upload")) - 1 == 200


def test_a_notebook_uploads_after_each_cell(job):
    shell = """
cells = []
class IPython:
    class events:
        register = staticmethod(lambda name, action: cells.append(action))
    get_ipython = staticmethod(lambda: IPython)
sys.modules["IPython"] = IPython
__file__ = None
"""
    body = 'save("model/m"); cells[0](None); cells[0](); os.kill(os.getpid(), 9)'
    job.script(body, more="upload_after_each_cell()", before=shell)
    job.run(*URLS, status=-9)
    assert job.uploaded() == CHECKPOINT
    assert len(job.calls("upload")) == 3
