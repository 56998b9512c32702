"""Requests that are throttled, cut, refused or never answered."""

import os
import threading

import pytest
from fake_modelarts import ACCESS_KEY, refusal
from werkzeug.wrappers import Response

from npumigrate.modelarts.error_codes import explained


def is_create(request):
    return request.path.endswith("/training-jobs")


def at_every_other_request(response):
    seen = set()

    def spoil(request):
        key = (request.method, request.full_path)
        seen.symmetric_difference_update({key})
        return response() if key in seen else None

    return spoil


@pytest.mark.parametrize("status", [429, 503])
def test_throttling_and_passing_failures_are_retried(cloud, status):
    cloud.modelarts.spoil = at_every_other_request(lambda: refusal("APIGW.0308", status=status))
    cloud.obs.spoil = at_every_other_request(lambda: Response(status=status))
    printed = cloud.submit()
    assert printed.status == 0, printed.errors
    assert len(cloud.modelarts.jobs) == 1
    assert cloud.obs.files("p/data/") == {"rows.txt": b"1\n3\n"}


def test_retries_end(cloud):
    cloud.modelarts.spoil = lambda request: refusal("APIGW.0308", status=429)
    printed = cloud.submit()
    assert (printed.status, len(cloud.modelarts.requests)) == (2, 6)
    assert "too many requests" in printed.errors


@pytest.mark.parametrize("is_made_late", [False, True])
def test_a_timeout_on_create_makes_one_job(cloud, monkeypatch, is_made_late):
    """A job that is made late appears only after the client has looked for it."""
    monkeypatch.setattr("npumigrate.modelarts.service.TIMEOUT_SECONDS", 1.0)
    first, finished = [], threading.Event()

    def spoil(request):
        if not is_create(request):
            return None
        if first:
            cloud.modelarts.answer(first[0])
            return None
        first.append(request)
        if not is_made_late:
            cloud.modelarts.answer(request)
        finished.wait()
        return Response(status=504)

    cloud.modelarts.spoil = spoil
    printed = cloud.submit()
    finished.set()
    assert printed.status == 0, printed.errors
    (job,) = cloud.modelarts.jobs
    assert job.id in printed.errors


def test_a_cut_upload_goes_on_with_the_missing_parts(cloud, project, monkeypatch):
    monkeypatch.setattr("npumigrate.modelarts.storage.PART_SIZE", 5 * 2**20)
    content = os.urandom(11 * 2**20)
    (project / "data" / "large.bin").write_bytes(content)

    def cut(request):
        if request.args.get("partNumber") == "3":
            request.environ["werkzeug.socket"].shutdown(2)
            return Response(status=500)
        return None

    cloud.obs.spoil = cut
    assert (cloud.submit().status, cloud.modelarts.jobs) == (2, [])
    cloud.obs.requests.clear()
    cloud.obs.spoil = lambda request: None

    assert cloud.submit().status == 0

    assert [request.args["partNumber"] for request in cloud.obs.requests if "partNumber" in request.args] == ["3"]
    assert cloud.obs.get("p/data/large.bin") == content
    assert sorted(os.listdir(project / "data")) == ["large.bin", "rows.txt"]
    cloud.obs.requests.clear()
    cloud.submit()
    assert cloud.obs.uploaded() == []


def test_a_refused_job_says_what_to_do_and_is_not_sent_again(cloud):
    cloud.modelarts.spoil = lambda request: is_create(request) and refusal("ModelArts.2815", f"quota of {ACCESS_KEY}")
    printed = cloud.submit()
    assert printed.status == 2
    assert "Your quota is used up" in printed.errors
    assert sum(map(is_create, cloud.modelarts.requests)) == 1


@pytest.mark.parametrize("number", [2751, 2757, 2758, 2759, 2760, 2761, 2763, 2775, 2780, 2781, 2791, 2815, 2818, 2832])
def test_each_documented_code_has_its_own_advice(number):
    assert "refused the request" not in explained("ModelArts", 400, f"ModelArts.{number}", "")


def test_a_missing_bucket_is_named(cloud):
    printed = cloud.run("submit", "train.py", "--obs", "obs://no-such-bucket/p", "--region", "cn-north-4")
    assert printed.status == 2
    assert "obs://no-such-bucket: There is no such bucket" in printed.errors


def test_a_page_that_is_not_modelarts_is_named(cloud):
    cloud.modelarts.spoil = lambda request: Response(
        "<html>Log in to the hotel's network</html>", content_type="text/html"
    )
    printed = cloud.submit()
    assert printed.status == 2
    assert "did not answer as ModelArts does" in printed.errors


@pytest.mark.parametrize("service", ["obs", "modelarts"])
def test_a_redirect_is_not_followed(cloud, connections, service):
    getattr(cloud, service).spoil = lambda request: Response(status=307, headers={"Location": "http://other.test:1/"})
    assert cloud.submit().status == 2
    assert "other.test" not in connections
