"""`sync_every` of rules/snippets/obs.py: a job that is killed keeps a whole checkpoint."""

import itertools

import pytest

URL = "--train_url=obs://b/out"
STEPS = 'resume_and_upload("model", "--train_url"), sync_every(0.01)'
DIE = "os.kill(os.getpid(), 9)"


@pytest.mark.parametrize("second", ["m-2", "m-1"], ids=["numbered", "fixed"])
def test_a_kill_at_each_write_leaves_a_whole_checkpoint(job, second):
    """The fake kills the job in the middle of each upload, and before each rename and removal, in turn."""
    body = f"""
save("model/m-1", 1)
wait_for("b/out%s/checkpoint" % sys.argv[1])
write(os.environ["FAKE_OBS"] + "/armed")
save("model/{second}", 2)
"""
    job.script(body, STEPS)
    job.script('print(restore("model"))', STEPS, name="resume.py")
    steps = []
    for moment in itertools.count(1):
        job.wipe()
        done = job.run(moment, f"{URL}{moment}", FAKE_KILL_AT=moment, status=None)
        (job.obs / "armed").unlink()
        out = job.obs / f"b/out{moment}"
        named = (out / "checkpoint").read_text().split('"')[1]
        assert {f"{named}.index", f"{named}.data-00000-of-00001"} <= set(job.uploaded(out))
        job.wipe()
        steps.append(int(job.run(f"{URL}{moment}", command=["resume.py"]).stdout))
        if done.returncode != -9:
            break
    assert (done.returncode, steps[0], steps[-1]) == (0, 1, 2)
    assert not [name for name in job.uploaded(out) if name.startswith(".")]


@pytest.mark.parametrize("name", ['"m-%d" % step', '"m"'])
def test_keeps_up_with_a_script_that_saves_faster_than_obs_takes_files(job, name):
    body = f"""
import glob
for step in range(1, 3000):
    save("model/" + {name}, step)
    for old in glob.glob("model/m-%d.*" % (step - 2)):
        os.remove(old)
    time.sleep(0.02)
    if step > 15 and os.path.exists(os.environ["FAKE_OBS"] + "/b/out/checkpoint"):
        {DIE}
"""
    job.script(body, STEPS)
    job.run(URL, FAKE_DELAY=0.02, status=-9)
    job.wipe()
    job.script('restore("model")', STEPS)
    job.run(URL)


def test_waits_for_files_that_are_half_written(job):
    body = f"""
save("model/m", 1)
wait_for("b/out/checkpoint")
time.sleep(0.02)
write("model/m.data-00000-of-00001", "2")
write("model/m.index.tempstate7")
weights = open("model/w.h5", "w"); weights.write("half"); weights.flush()
write("log")
wait_for("b/out/log")
write("log2")
wait_for("b/out/log2")
{DIE}
"""
    job.script(body, STEPS)
    job.run(URL, status=-9)
    assert job.uploaded() == ["checkpoint", "log", "log2", "m.data-00000-of-00001", "m.index"]
    assert (job.out / "m.data-00000-of-00001").read_text() == "1 " * 20


def test_an_outage_does_not_stop_training(job):
    body = f"""
sleep = time.sleep
time.sleep = lambda seconds: sleep(0.01)
os.environ["FAKE_FAIL"] = "^upload"
save("model/m")
while read(os.environ["FAKE_OBS"] + "/calls").count("upload") < 7:
    sleep(0.01)
os.environ["FAKE_FAIL"] = "^$"
wait_for("b/out/checkpoint")
{DIE}
"""
    job.script(body, STEPS)
    assert "will try again" in job.run(URL, status=-9).stderr


def test_the_last_upload_needs_no_right_to_rename(job):
    job.script('time.sleep = lambda seconds: None; save("model/m", 3)', STEPS.replace("0.01", "100"))
    job.run(URL, FAKE_FAIL="^rename")
    job.wipe()
    job.script('print(restore("model"))', STEPS)
    assert job.run(URL).stdout == "3\n"
