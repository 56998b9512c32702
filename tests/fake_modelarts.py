"""A small ModelArts on loopback. It checks signatures, and checks a job's fields against the SDK's models."""

import hashlib
import hmac
import json
import re
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass, field
from urllib.parse import quote

from werkzeug.wrappers import Request, Response

ACCESS_KEY, SECRET_KEY, PROJECT_ID = "MADEUPACCESSKEY00001", "made-up-secret-key-0000000000000000000001", "project1"
ENGINE = "tensorflow_1.15-cann_5.1.0-py_3.7-euler_2.8.3-aarch64"
_ENGINES = {
    ENGINE: "Ascend-Powered-Engine",
    "tensorflow_1.15-cann_5.0.4-py_3.7-euler_2.8.3-aarch64": "Ascend-Powered-Engine",
    "mindspore_2.2.0-cann_7.0.1-py_3.9-euler_2.10.7-aarch64": "Ascend-Powered-Engine",
    "tensorflow_1.15.9-cuda_10.1-py_3.7-ubuntu_18.04-x86_64": "TensorFlow",
}
_FLAVOURS = {"modelarts.kat1.xlarge.public": 1, "modelarts.kat1.2xlarge.public": 2, "modelarts.kat1.8xlarge.public": 8}


def reply(body, status=200):
    return Response(json.dumps(body), status, content_type="application/json")


def refusal(code, message="refused", status=400):
    return reply({"error_code": code, "error_msg": message}, status)


@dataclass
class FakeJob:
    request: dict
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    phase: str = "Pending"
    log: bytes = b""
    exit_code: int = 0

    def end(self, exit_code=0):
        self.exit_code = exit_code
        self.phase = "Failed" if exit_code else "Completed"

    def as_reply(self):
        status = {"phase": self.phase, "tasks": ["worker-0"]}
        status["task_statuses"] = [{"task": "worker-0", "exit_code": self.exit_code, "message": ""}]
        metadata = {**self.request["metadata"], "id": self.id, "create_time": int(time.time() * 1000)}
        return {**self.request, "metadata": metadata, "status": status}


class FakeModelArts:
    """`advance` is called with a job each time that its state is asked for. `spoil` may replace a response.

    `faults` collects what a request got wrong.
    """

    def __init__(self, obs):
        self.jobs = []
        self.requests = []
        self.faults = []
        self.preview_limit = 5 * 2**20
        self.gives_whole_log = True
        self.advance = FakeJob.end
        self.spoil = lambda request: None
        self._obs = obs

    def __call__(self, environ, start_response):
        request = Request(environ)
        self.requests.append(request)
        if _is_signed(request):
            response = self.spoil(request) or self.answer(request)
        else:
            response = refusal("APIGW.0301", f"verify aksk signature fail: {request.headers['Authorization']}", 401)
        return response(environ, start_response)

    def answer(self, request):
        match request.method, *request.path.removeprefix(f"/v2/{PROJECT_ID}/").split("/"):
            case "GET", "training-job-engines":
                return reply(
                    {"items": [{"engine_name": name, "engine_version": key} for key, name in _ENGINES.items()]}
                )
            case "GET", "training-job-flavors":
                return reply({"flavors": [_flavour(name, count) for name, count in _FLAVOURS.items()]})
            case "POST", "training-jobs":
                return self._create(request.json)
            case "POST", "training-job-searches":
                return self._search(request.json)
            case method, "training-jobs", job_id, *rest:
                job = next((job for job in self.jobs if job.id == job_id), None)
                return self._about(job, request, method, *rest) if job else refusal("ModelArts.2775")
        return self._fault("APIGW.0101", f"no such call: {request.method} {request.path}")

    def _about(self, job, request, *call):
        match call:
            case ("GET",):
                if job.phase in ("Pending", "Running"):
                    self.advance(job)
                return reply(job.as_reply())
            case "POST", "actions" if request.json == {"action_type": "terminate"}:
                job.phase = "Terminated"
                return reply(job.as_reply(), 202)
            case "GET", "tasks", "worker-0", "logs", "preview":
                if not job.log:
                    return refusal("ModelArts.2818")
                end = job.log[-self.preview_limit :]
                return reply(
                    {"content": end.decode(errors="ignore"), "current_size": len(end), "full_size": len(job.log)}
                )
            case "GET", "tasks", "worker-0", "logs", "url":
                if not self.gives_whole_log:
                    return refusal("APIGW.0101", status=404)
                return reply({"obs_url": self._obs.signed_url(f"platform/{job.id}.log", job.log)})
        return self._fault("APIGW.0101", f"no such call: {call}")

    def _search(self, search):
        if problems := list(_unknown_fields(search, "JobSearches")) or search["limit"] > 50:
            return self._fault("ModelArts.0101", f"bad search: {problems}")
        start = search["offset"] * search["limit"]
        page = self.jobs[::-1][start : start + search["limit"]]
        return reply({"total": len(self.jobs), "items": [job.as_reply() for job in page]})

    def _create(self, body):
        if problems := list(_unknown_fields(body, "Job")):
            return self._fault("ModelArts.0101", f"bad fields: {problems}")
        name, algorithm, spec = body["metadata"]["name"], body["algorithm"], body["spec"]
        if any(job.request["metadata"]["name"] == name for job in self.jobs):
            return refusal("ModelArts.2751")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            return self._fault("ModelArts.0101", f"bad name {name}")
        stored = [f"/{self._obs.bucket}/{key}" for key in self._obs.keys()]  # noqa: SIM118
        if algorithm["boot_file"] not in stored or not algorithm["boot_file"].startswith(algorithm["code_dir"]):
            return self._fault("ModelArts.2757", "no boot file")
        if spec["log_export_path"]["obs_url"] not in stored:
            return self._fault("ModelArts.2791", "no log folder")
        if "image_url" not in algorithm["engine"] and algorithm["engine"]["engine_version"] not in _ENGINES:
            return self._fault("ModelArts.2780", "no such engine")
        if "pool_id" not in spec["resource"] and spec["resource"]["flavor_id"] not in _FLAVOURS:
            return self._fault("ModelArts.2763", "no such flavour")
        self.jobs.append(FakeJob(body))
        return reply(self.jobs[-1].as_reply(), 201)

    def _fault(self, code, message):
        self.faults.append(message)
        return refusal(code, message)


def _flavour(name, count):
    return {"flavor_id": name, "flavor_info": {"npu": {"unit_num": str(count)}}}


def _is_signed(request):
    """Works out SDK-HMAC-SHA256 without the SDK."""
    given = re.fullmatch(
        r"SDK-HMAC-SHA256 Access=(.+), SignedHeaders=(.+), Signature=(.+)", request.headers["Authorization"]
    )
    access_key, names, signature = given.groups()
    parts = [
        request.method,
        quote(request.path).rstrip("/") + "/",
        "&".join(f"{key}={quote(value, safe='')}" for key, value in sorted(request.args.items())),
        "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";")),
        names,
        hashlib.sha256(request.get_data()).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()
    text = f"SDK-HMAC-SHA256\n{request.headers['X-Sdk-Date']}\n{digest}"
    return (access_key, signature) == (ACCESS_KEY, hmac.new(SECRET_KEY.encode(), text.encode(), "sha256").hexdigest())


def _unknown_fields(value, kind, path=""):
    """Yields the path of each field that the SDK's model lacks, or has with another type."""
    from huaweicloudsdkmodelarts.v1 import model  # importing it writes to the home folder

    plain = {"str": str, "int": int, "bool": bool}
    if kind in plain:
        if type(value) is not plain[kind]:
            yield path
    elif inner := re.fullmatch(r"list\[(.+)\]|dict\(str, (.+)\)", kind):
        for item in value if inner[1] else value.values():
            yield from _unknown_fields(item, inner[1] or inner[2], path)
    else:
        fields = getattr(model, kind)
        kinds = {key: fields.openapi_types[name] for name, key in fields.attribute_map.items()}
        for key, item in value.items():
            yield from _unknown_fields(item, kinds[key], f"{path}.{key}") if key in kinds else [f"{path}.{key}"]


def run_on_simulator(job, obs, folder, environment, *options):
    """Starts the boot file as the platform does: from above a fresh copy of the code, with the job's parameters."""
    algorithm = job.request["algorithm"]
    machine = folder / job.id
    code_key = algorithm["code_dir"].removeprefix(f"/{obs.bucket}/")
    code = machine / "user-job-dir" / code_key.split("/")[-2]
    obs.copy_to(code_key, code)
    # The stand-in for moxing keeps OBS in a folder.
    obs.copy_to("", machine / "obs" / obs.bucket)
    command = [
        sys.executable,
        "-m",
        "npumigrate",
        "run",
        code / algorithm["boot_file"].removeprefix(algorithm["code_dir"]),
    ]
    command += ["--cwd", code.parent, "--obs-root", machine / "obs", "--no-install", *options, "--"]
    command += [f"--{parameter['name']}={parameter['value']}" for parameter in algorithm["parameters"]]
    environment = {**environment, **algorithm["environments"]}
    ended = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=300)
    obs.copy_from(machine / "obs" / obs.bucket)
    job.log = ended.stdout
    job.end(ended.returncode)
