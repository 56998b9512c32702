"""What the staging block does when the script runs."""

import signal

import pytest

URLS = ("--data_url=obs://b/in/", "--train_url", "obs://b/out/")
WRITTEN_IN = {"obs_data": ("obs://b/in/",), "obs_output": ("/b/out",)}
CHECKPOINT = ["checkpoint", "weights.data-00000-of-00001", "weights.index"]
TRAIN = """
print(open("dataset/table.txt").read())
tf.train.Saver().save(tf.Session(), "model/weights")
"""
WITH_OPTIONS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-d", "--data_dir", default="dataset")
parser.add_argument("--save_dir", default="model")
parser.add_argument("--train", action="store_true")
parser.add_argument("--job_name", default="mine")
args = parser.parse_args()
print(open(os.path.join(args.data_dir, "table.txt")).read() + " %s %s" % (args.train, args.job_name))
tf.train.Saver().save(tf.Session(), args.save_dir + "/weights")
"""

both_ways = pytest.mark.parametrize(("options", "args"), [({}, URLS), (WRITTEN_IN, ())], ids=["job", "written-in"])


@both_ways
@pytest.mark.parametrize(
    ("ending", "status"),
    [("", 0), ("1 / 0", 1), ("sys.exit(3)", 3), ("os.chdir(os.getenv('HOME')); open = len = any = list = 0", 0)],
)
def test_uploads_after_each_ending(job, options, args, ending, status):
    job.migrate(TRAIN + ending, **options)
    assert job.run(*args, status=status).stdout == "1 2 3\n"
    assert job.uploaded() == CHECKPOINT


@both_ways
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_uploads_after_a_signal_and_ends_as_it_did_before(job, options, args, number):
    code = f"""
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
{TRAIN}
sys.stdout.flush()
for _ in range(1000):
    time.sleep(0.1)
"""
    (job.folder / "dataset").mkdir(parents=True)
    (job.folder / "dataset/table.txt").write_text("local")
    statuses = []
    for settings in ({"no_obs": True}, options):
        job.migrate(code, **settings)
        process = job.start(*args)
        process.stdout.readline()
        process.send_signal(number)
        statuses.append(job.finish(process).returncode)
    assert statuses[0] == statuses[1] != 0
    assert job.uploaded() == CHECKPOINT


def test_sigterm_is_not_swallowed_by_a_bare_except_or_held_up_by_a_thread(job):
    job.migrate(f"""
import signal, threading, time
{TRAIN}
threading.Thread(target=time.sleep, args=(100,)).start()
try:
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(100)
except:
    pass
""")
    job.run(*URLS, status=-signal.SIGTERM)
    assert job.uploaded() == CHECKPOINT


def test_forked_workers_do_not_upload(job):
    job.migrate(TRAIN + "if not os.fork():\n    sys.exit()\nos.wait()")
    job.run(*URLS)
    assert job.copies() == ["download -", "upload -"]


@both_ways
def test_a_failed_upload_fails_the_job(job, options, args):
    buffered = 'sys.stderr = os.fdopen(os.dup(2), "w")  # as it is before Python 3.9'
    job.migrate(TRAIN + buffered, **options)
    done = job.run(*args, status=1, FAKE_FAILURE="upload")
    assert done.stdout == "1 2 3\n"
    assert "403 Forbidden" in done.stderr
    assert "to obs://b/out" in done.stderr


def test_a_failed_upload_fails_the_job_though_stdout_is_gone(job):
    job.migrate(TRAIN + "sys.stdout.close()")
    job.run(*URLS, status=1, FAKE_FAILURE="upload")


@both_ways
def test_uploads_when_thread_pools_refuse_work(job, options, args):
    job.migrate(TRAIN, **options)
    job.run(*args, FAKE_FAILURE="pool")
    assert job.uploaded() == CHECKPOINT
    assert job.copies().count("upload -") == 1 + len(CHECKPOINT)


@both_ways
def test_eight_ranks_download_once_and_the_first_uploads(job, options, args):
    job.migrate(TRAIN.replace('"model/weights"', '"model/weights" + os.getenv("RANK_ID")'), **options)
    for run in (1, 2):
        job.put("b/in/table.txt", f"run {run}")
        ranks = [job.start(*args, RANK_ID=f"job-{rank}", RANK_SIZE=8, FAKE_DELAY=0.2) for rank in range(8)]
        assert [(done.returncode, done.stdout) for done in map(job.finish, ranks)] == [(0, f"run {run}\n")] * 8
        assert sum(line.startswith("download") for line in job.copies()) == run
        assert [line for line in job.copies() if line.startswith("upload")] == ["upload job-0"] * run


def test_no_rank_hangs_when_the_download_fails(job):
    job.migrate(TRAIN)
    ranks = [job.start(*URLS, RANK_ID=rank, RANK_SIZE=8, FAKE_FAILURE="download") for rank in range(8)]
    assert [(done.returncode, "403" in done.stderr) for done in map(job.finish, ranks)] == [(1, True)] * 8


def test_a_job_of_one_device_uploads_whatever_its_rank(job):
    job.migrate(TRAIN)
    job.run(*URLS, RANK_ID=3, RANK_SIZE=1)
    assert job.uploaded() == CHECKPOINT


@pytest.mark.parametrize("url", ["obs://b/missing/", "obs://b/empty", "{obs}/b/missing", "{obs}/b/empty"])
def test_stops_at_once_without_data(job, url):
    (job.obs / "b/empty").mkdir()
    url = url.format(obs=job.obs)
    job.migrate("print('started')" + TRAIN)
    done = job.run("--data_url", url, status=1)
    assert (done.stdout, done.stderr.strip()) == ("", f"There is no data at {url}")


@pytest.mark.parametrize("url", ["s3://b/in", "obs://b/in/table.txt", "{obs}/b/in/", "{obs}/b/in/table.txt"])
def test_takes_folders_and_files_from_obs_or_disk(job, url):
    job.migrate(TRAIN)
    assert job.run(f"--data_url={url.format(obs=job.obs)}").stdout == "1 2 3\n"


def test_local_paths_need_no_moxing_and_may_be_the_folders_themselves(job):
    job.migrate(TRAIN + "print('moxing' in sys.modules)")
    assert job.run("--data_url", job.obs / "b/in", "--train_url", job.obs / "b/out").stdout == "1 2 3\nFalse\n"
    assert job.uploaded() == CHECKPOINT
    assert job.run("--data_url=dataset", "--train_url=./model/").stdout == "1 2 3\nFalse\n"
    assert (job.folder / "model/weights.index").read_text() == "rank -"


def test_does_nothing_without_the_jobs_arguments(job):
    job.migrate(TRAIN + "import signal\nprint(['moxing' in sys.modules, sys.argv[1:], int(signal.getsignal(15))])")
    job.run("--data_url=obs://b/in")
    assert job.run("--num_gpus=1").stdout == "1 2 3\n[False, ['--num_gpus=1'], 0]\n"


@pytest.mark.parametrize("options", [{}, WRITTEN_IN])
@pytest.mark.parametrize("own", [("--data_dir=elsewhere",), ("-d", "elsewhere")])
def test_a_strict_parser_sees_only_its_own_options(job, options, own):
    job.migrate(WITH_OPTIONS, **options)
    added = ("--init_method=tcp://host:6666", "--num_gpus", "8", "--task_index=0", "--job_name=worker")
    assert job.run(*URLS, *added, "--train", *own, "--save_dir", "kept").stdout == "1 2 3 True worker\n"
    assert sorted(path.name for path in job.folder.iterdir()) == [".hg", "elsewhere", "kept", "main.py"]
    assert job.uploaded() == CHECKPOINT


def test_options_without_defaults_get_a_folder(job):
    job.migrate(WITH_OPTIONS.replace('default="dataset"', "required=True").replace(', default="model"', ""))
    assert job.run(*URLS).stdout == "1 2 3 False mine\n"
    assert job.uploaded() == CHECKPOINT


@pytest.mark.parametrize(("own", "below"), [((), "7/"), (("--save_dir=mine",), "")])
def test_an_option_that_replaces_a_time_stamped_folder(job, own, below):
    code = WITH_OPTIONS.replace(', default="model"', "")
    job.migrate(code.replace('args.save_dir + "/weights"', '(args.save_dir or "runs/%d" % 7) + "/weights"'))
    job.run(*URLS, *own)
    assert job.uploaded() == [below + name for name in CHECKPOINT]


@pytest.mark.parametrize("folder", [".", "..", "/", "{home}"])
def test_refuses_to_upload_a_folder_that_holds_much_else(job, folder):
    job.migrate(WITH_OPTIONS)
    done = job.run(*URLS, "--save_dir", folder.format(home=job.temporary), status=1)
    assert "a folder of its own" in done.stderr
    assert job.copies() == []


def test_a_scripts_own_data_url_keeps_its_meaning(job):
    code = WITH_OPTIONS.replace("--job_name", "--data_url").replace("args.job_name", "args.data_url")
    assert "its own --data_url" in job.migrate(code).of("obs-staging", "manual")[0].message
    job.migrate(code, obs_data=("obs://b/in",))
    assert job.run("--data_url=download-page", "--train_url=obs://b/out").stdout == "1 2 3 False download-page\n"
    assert job.uploaded() == CHECKPOINT


@both_ways
def test_earlier_checkpoints_come_first(job, options, args):
    restore = 'if os.path.exists("model/checkpoint"):\n    tf.train.Saver().restore(tf.Session(), "model/weights")'
    job.migrate(restore + TRAIN, **options)
    assert job.run(*args).stdout == "1 2 3\n"
    (job.folder / "model").rename(job.temporary / "wiped")
    assert job.run(*args).stdout == "restored rank -\n1 2 3\n"


@both_ways
def test_a_checkpoint_beside_the_code_goes_alone(job, options, args):
    job.migrate(TRAIN.replace("model/weights", "./weights"), **options)
    (job.folder / "weights.py").write_text("")
    job.run(*args)
    assert job.uploaded() == CHECKPOINT


@both_ways
def test_other_outputs_go_below_the_checkpoints(job, options, args):
    job.migrate(TRAIN + 'os.makedirs("samples/a")\nopen("samples/a/1.png", "w").close()', **options)
    job.run(*args)
    assert job.uploaded() == sorted([*CHECKPOINT, "samples/a/1.png"])


def test_moxing_does_not_silence_the_scripts_logging(job):
    job.migrate("import logging\nlogging.basicConfig(level=logging.INFO)\nlogging.info('heard')" + TRAIN)
    assert "heard" in job.run(*URLS).stderr


def test_odd_characters_stay_text(job):
    odd = "数据 \"a\" 'b' \\n $x {y} %s #? z"
    job.put(f"b/{odd}/table.txt", "4 5 6")
    code = f"print(open({odd + '/table.txt'!r}).read())\ntf.train.Saver().save(tf.Session(), {odd + '2/weights'!r})"
    migrated = job.migrate(code, obs_data=(f"obs://b/{odd}",), obs_output=(f"{odd}2=obs://b/out/{odd}",))
    migrated.path.write_text("# coding: utf-8\n" + migrated.code, encoding="utf-8")
    assert job.run().stdout == "4 5 6\n"
    assert job.uploaded(f"b/out/{odd}") == CHECKPOINT


def test_values_may_hold_an_equals_sign(job):
    job.migrate(WITH_OPTIONS)
    job.run("--data_url", "obs://b/in/", "--train_url", "obs://b/lr=0.1", "--save_dir", "lr=0.1")
    assert job.uploaded("b/lr=0.1") == CHECKPOINT


@both_ways
def test_checkpoints_beside_the_code_do_not_replace_it(job, options, args):
    for name in ("settings.py", "dataset/table.txt", "checkpoint"):
        job.put(f"b/out/{name}", "theirs")
    restore = 'if os.getenv("RESUME"):\n    tf.train.latest_checkpoint(".")\nprint(open("checkpoint").read())\n'
    job.migrate(restore + TRAIN.replace("model/weights", "./weights"), **options)
    (job.folder / "settings.py").write_text("mine")
    assert job.run(*args).stdout == "theirs\n1 2 3\n"
    assert (job.folder / "settings.py").read_text() == "mine"


def test_an_output_that_never_appeared_is_said(job):
    job.migrate(WITH_OPTIONS, obs_data=("obs://b/in/",), obs_output=("model=obs://b/out",))
    assert "model to upload" in job.run("--save_dir", "other").stderr
