"""Following, listing, stopping and fetching jobs."""

import json
import os

import pytest
from fake_modelarts import SECRET_KEY, FakeJob

from npumigrate.modelarts import logs


def writing(*pieces, exit_code=0):
    """A job that adds one piece to its log at each poll, and then ends."""
    waiting = list(pieces)

    def advance(job):
        job.phase = "Running"
        job.log += waiting.pop(0)
        if not waiting:
            job.end(exit_code)

    return advance


def test_the_log_is_shown_once_and_a_failure_is_the_exit_code(cloud):
    cloud.modelarts.advance = writing(b"", "第一行\nsecond".encode(), b"", b" line\r\nlast", exit_code=3)
    printed = cloud.submit()
    assert (printed.status, printed.text) == (1, "第一行\nsecond line\nlast\n")
    assert "worker-0 exited with 3" in printed.errors
    assert cloud.run("job", "status").status == 1
    assert cloud.run("job", "logs").text == printed.text


def test_a_log_is_plain_text_without_keys(cloud):
    cloud.modelarts.advance = writing(
        b"\x1b]0;title\x07\x1b[2J[bold]a\n" + SECRET_KEY[:9].encode(), SECRET_KEY[9:].encode()
    )
    text = cloud.submit().text
    assert "\x1b" not in text
    assert "\x07" not in text
    assert text.endswith("[bold]a\n[key]\n")


def test_a_log_past_the_previews_limit_is_whole(cloud):
    lines = [f"第 {number} 步\n".encode() for number in range(300)]
    cloud.modelarts.preview_limit = 101
    cloud.modelarts.advance = writing(b"".join(lines[:3]), b"".join(lines[3:200]), b"".join(lines[200:]))
    assert cloud.submit().output == b"".join(lines)


def test_a_gap_that_cannot_be_filled_is_named(cloud):
    cloud.modelarts.preview_limit, cloud.modelarts.gives_whole_log = 5, False
    cloud.modelarts.advance = writing(b"one\n", b"two\nthree\nfour\n")
    assert cloud.submit().text.splitlines() == [
        "one",
        "[10 bytes are missing here. The job's log folder in OBS has them.]",
        "four",
    ]


def test_detach_then_stop(cloud):
    cloud.modelarts.advance = lambda job: None
    printed = cloud.submit("--detach", "--format", "json")
    (job,) = cloud.modelarts.jobs
    assert (printed.status, json.loads(printed.text)["id"]) == (0, job.id)
    # A colleague's newer job is not the user's last one.
    cloud.modelarts.jobs.append(FakeJob({"metadata": {"name": "colleague"}}))

    assert cloud.run("job", "stop").status == 0

    assert [job.phase for job in cloud.modelarts.jobs] == ["Terminated", "Pending"]
    assert cloud.run("job", "logs", "--follow").status == 1
    assert "already" in cloud.run("job", "stop").errors


def test_ctrl_c_leaves_the_job_running_and_says_how_to_stop_it(cloud, monkeypatch):
    def interrupt(log, job):
        raise KeyboardInterrupt

    cloud.modelarts.advance = lambda job: None
    monkeypatch.setattr(logs.Log, "show_new_lines", interrupt)
    printed = cloud.submit()
    (job,) = cloud.modelarts.jobs
    assert (printed.status, job.phase) == (130, "Pending")
    assert f"npumigrate job stop {job.id}" in printed.errors


def test_more_than_a_page_of_jobs(cloud):
    names = [f"job-{number}" for number in range(120)]
    cloud.modelarts.jobs += [FakeJob({"metadata": {"name": name}}, phase="Completed") for name in names]
    region = ["--region", "cn-north-4"]
    listed = json.loads(cloud.run("job", "list", "--format", "json", *region).text)["jobs"]
    assert [job["name"] for job in listed] == names[::-1]
    assert len(cloud.run("job", "list", "--limit", "3", *region).text.splitlines()) == 3
    assert cloud.modelarts.jobs[0].id in cloud.run("job", "status", "job-0", *region).text
    assert "There is no such job" in cloud.run("job", "status", "job-500", *region).errors
    assert "name a job" in cloud.run("job", "stop", *region).errors


def test_fetch_takes_more_than_a_page_of_objects_and_then_only_changes(cloud, project):
    cloud.submit()
    results = {f"第 {number % 2} 轮/{number}+%.txt": b"%d" % number for number in range(12)}
    for name, content in results.items():
        cloud.obs.put(f"p/output/{name}", content)
    cloud.obs.put("p/output-of-another/x", b"x")
    cloud.obs.page_size = 5

    assert cloud.run("job", "fetch", "--to", "got").status == 0

    files = (path for path in (project / "got").rglob("*") if path.is_file())
    assert {path.relative_to(project / "got").as_posix(): path.read_bytes() for path in files} == results
    cloud.obs.put(f"p/output/{min(results)}", b"new")
    assert "1 file downloaded to got, and 11 unchanged" in cloud.run("job", "fetch", "--to", "got").errors


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "/escaped", "..\\escaped", "link/escaped"])
def test_fetch_writes_nothing_outside_its_folder(cloud, project, name):
    cloud.submit()
    cloud.obs.put(f"p/output/{name}", b"bad")
    cloud.obs.put("p/output/good", b"good")
    (project / "got").mkdir()
    (project / "got" / "link").symlink_to(project)

    printed = cloud.run("job", "fetch", "--to", "got")

    assert printed.status == 2
    assert "were left out" in printed.errors
    assert not (project / "escaped").exists()
    assert sorted(os.listdir(project / "got")) == ["good", "link"]
