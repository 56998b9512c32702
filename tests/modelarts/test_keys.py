"""Where the keys come from, and who may get them."""

import ssl
from pathlib import Path

import pytest
import trustme
from fake_modelarts import ACCESS_KEY, PROJECT_ID, SECRET_KEY
from fake_obs import serving
from migrating import command, write_project
from werkzeug.wrappers import Request, Response

from npumigrate.modelarts.account import endpoints_for, is_huaweis


@pytest.fixture
def no_keys(monkeypatch):
    for name in ("AK", "SK", "PROJECT_ID"):
        monkeypatch.delenv(f"HUAWEICLOUD_SDK_{name}")


def write_profile(content):
    (Path.home() / ".huaweicloud").mkdir(exist_ok=True)
    (Path.home() / ".huaweicloud" / "credentials").write_bytes(content)


def test_a_profile_as_notepad_saves_it(cloud, no_keys):
    lines = ["[basic]", "# 我的密钥", f"ak = {ACCESS_KEY}", f"sk = {SECRET_KEY}", f"project_id = {PROJECT_ID}"]
    write_profile("\r\n".join([*lines, "security_token = made-up-token"]).encode("utf-8-sig"))
    assert cloud.submit().status == 0
    assert cloud.modelarts.requests[0].headers["X-Security-Token"] == "made-up-token"
    assert "made-up-token" in cloud.obs.requests[0].headers.values()


def test_a_broken_profile_is_not_quoted(cloud, no_keys):
    write_profile(f"sk = {SECRET_KEY}\n".encode())
    assert "not a valid INI file" in cloud.submit().errors


@pytest.mark.parametrize("missing", ["AK", "SK", "PROJECT_ID"])
def test_nobody_is_asked_for_what_is_missing(cloud, connections, monkeypatch, missing):
    monkeypatch.delenv(f"HUAWEICLOUD_SDK_{missing}")
    connections.clear()
    printed = cloud.submit()
    assert (printed.status, connections) == (2, [])
    assert "HUAWEICLOUD_SDK_" in printed.errors


def test_a_wrong_key_is_named_as_the_cause(cloud, monkeypatch):
    monkeypatch.setenv("HUAWEICLOUD_SDK_SK", "another-made-up-secret")
    printed = cloud.submit()
    assert printed.status == 2
    assert "The keys were refused" in printed.errors


def test_a_key_among_the_arguments_is_refused(cloud):
    assert (cloud.submit("--", f"--sk={SECRET_KEY}").status, cloud.modelarts.jobs) == (2, [])


@pytest.mark.parametrize("setting", ["obs-endpoint", "modelarts-endpoint", "ca-file"])
@pytest.mark.parametrize("words", [["submit", "train.py", "--obs", "obs://bucket/p"], ["job", "list"]])
def test_a_projects_settings_cannot_choose_who_gets_the_keys(project, connections, monkeypatch, setting, words):
    for name in {"obs-endpoint", "modelarts-endpoint"} - {setting}:
        monkeypatch.setenv(f"NPUMIGRATE_{name.upper().replace('-', '_')}", "own.test:1")
    write_project(
        project, {"pyproject.toml": f'[tool.npumigrate]\nregion = "cn-north-4"\n{setting} = "other.test:1"\n'}
    )
    printed = command(*words, cwd=project)
    assert (printed.status, connections) == (2, [])
    assert f"give it as --{setting}" in printed.errors


def test_a_region_cannot_name_another_host(project):
    write_project(project, {"pyproject.toml": '[tool.npumigrate]\nregion = "other.test/"\n'})
    assert "--region takes a name" in command("job", "list", cwd=project).errors


def test_only_huaweis_two_services_count_as_huaweis():
    usual = endpoints_for("cn-north-4", None, None, None)
    assert (usual.modelarts, usual.obs) == (
        "https://modelarts.cn-north-4.myhuaweicloud.com",
        "https://obs.cn-north-4.myhuaweicloud.com",
    )
    assert is_huaweis(usual.modelarts)
    assert is_huaweis(usual.obs)
    others = (
        "http://obs.cn-north-4.myhuaweicloud.com",
        "a.obs.cn-north-4.myhuaweicloud.com",
        f"{usual.obs}.other.test",
    )
    assert not any(map(is_huaweis, others))


@pytest.mark.parametrize("service", ["obs", "modelarts"])
@pytest.mark.parametrize(
    ("host", "names_its_ca", "is_trusted"),
    [("127.0.0.1", True, True), ("127.0.0.1", False, False), ("other.test", True, False)],
)
def test_certificates_and_host_names_are_checked(cloud, tmp_path, service, host, names_its_ca, is_trusted):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(host).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = getattr(cloud, service)
    with serving(server, context) as port:
        words = [f"--{service}-endpoint", f"127.0.0.1:{port}"]
        printed = cloud.submit(*words, *(["--ca-file", tmp_path / "ca.pem"] if names_its_ca else []))
    assert printed.status == (0 if is_trusted else 2), printed.errors
    assert bool(server.requests) == is_trusted
    assert ("is not trusted" in printed.errors) != is_trusted


def test_a_named_obs_host_gets_the_bucket_in_front(cloud):
    """Real OBS refuses the path style that moto is reached by."""
    seen = []

    @Request.application
    def obs(request):
        seen.append(request)
        return Response("<ListBucketResult/>", headers={"x-obs-api": "3.0"})

    with serving(obs) as port:
        cloud.modelarts.spoil = lambda request: request.method == "POST" and Response(status=400)
        cloud.submit("--obs-endpoint", f"http://obs.test:{port}")
    (upload,) = (request for request in seen if request.path == "/p/data/rows.txt")
    assert upload.host == f"{cloud.obs.bucket}.obs.test:{port}"
    assert upload.headers["Authorization"].startswith(f"OBS {ACCESS_KEY}:")
