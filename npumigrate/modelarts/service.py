"""The calls to ModelArts."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple
from urllib.parse import quote

import requests
from huaweicloudsdkcore.auth.credentials import BasicCredentials
from huaweicloudsdkcore.exceptions.exceptions import SdkException, ServiceResponseException
from huaweicloudsdkcore.http.http_config import HttpConfig
from huaweicloudsdkmodelarts.v1 import ModelArtsClient

from npumigrate import __version__
from npumigrate.errors import NpumigrateError
from npumigrate.modelarts.account import Endpoints, Keys
from npumigrate.modelarts.error_codes import NAME_TAKEN, NO_LOG_YET, explained
from npumigrate.modelarts.jobs import Job, read_job
from npumigrate.modelarts.retries import PassingFailure, connection_failure, with_retries

TIMEOUT_SECONDS = 60.0
_PAGE_SIZE = 50


class Refusal(NpumigrateError):
    def __init__(self, message: str, code: str | None) -> None:
        super().__init__(message)
        self.code = code


class LogEnd(NamedTuple):
    """ModelArts gives only the end of a long log."""

    content: bytes
    full_size: int


class Service:
    def __init__(self, keys: Keys, endpoints: Endpoints) -> None:
        self.keys = keys
        self._endpoint = endpoints.modelarts
        # With keys, a project id and one endpoint all given, the SDK asks no other host.
        credentials = BasicCredentials(keys.access_key, keys.secret_key, keys.project_id)
        if keys.token:
            credentials = credentials.with_security_token(keys.token)
        config = HttpConfig(
            ssl_ca_cert=endpoints.ca_file, timeout=TIMEOUT_SECONDS, user_agent=f"npumigrate/{__version__}"
        )
        builder = ModelArtsClient.new_builder().with_credentials(credentials).with_http_config(config)
        self._client = builder.with_endpoints([endpoints.modelarts]).build()
        # Without a handler, the SDK's own account of each failure would go to stderr.
        logging.getLogger("HuaweiCloud-SDK-ModelArtsClient").addHandler(logging.NullHandler())

    def engines(self) -> list[dict[str, Any]]:
        return self._call("GET", "/training-job-engines").get("items") or []

    def flavours(self) -> list[dict[str, Any]]:
        return self._call("GET", "/training-job-flavors", query=[("flavor_type", "Ascend")]).get("flavors") or []

    def job(self, job_id: str) -> Job:
        return read_job(self._call("GET", _job_path(job_id)))

    def jobs(self) -> Iterator[Job]:
        """Newest first."""
        for page in count():
            search = {"offset": page, "limit": _PAGE_SIZE, "sort_by": "create_time", "order": "desc"}
            items = self._call("POST", "/training-job-searches", search).get("items") or []
            yield from map(read_job, items)
            if len(items) < _PAGE_SIZE:
                return

    def unfinished_jobs(self) -> list[Job]:
        """Those among the newest jobs, if these keys may list them."""
        try:
            return [job for job in islice(self.jobs(), _PAGE_SIZE) if not job.has_ended]
        except Refusal:
            return []

    def job_named(self, name: str) -> Job | None:
        return next((job for job in self.jobs() if job.name == name), None)

    def find(self, id_or_name: str) -> Job:
        try:
            return self.job(id_or_name)
        except Refusal:
            if job := self.job_named(id_or_name):
                return job
            raise

    def create(self, request: dict[str, Any]) -> Job:
        """A request that got no clear answer may have made the job, so it is looked for before each repeat."""
        name = request["metadata"]["name"]
        was_sent = False

        def attempt() -> Job:
            nonlocal was_sent
            if was_sent and (job := self.job_named(name)):
                return job
            is_repeat, was_sent = was_sent, True
            try:
                return read_job(self._call_once("POST", "/training-jobs", request))
            except Refusal as refusal:
                if is_repeat and refusal.code == NAME_TAKEN:
                    raise PassingFailure("the job is not listed yet.") from None
                raise

        try:
            return with_retries(attempt)
        except PassingFailure as failure:
            raise NpumigrateError(
                f"{failure} The job {name} may exist all the same: check `npumigrate job list` before you submit again."
            ) from None

    def stop(self, job: Job) -> None:
        self._call("POST", f"{_job_path(job.id)}/actions", {"action_type": "terminate"})

    def log_end(self, job: Job, task: str) -> LogEnd:
        try:
            reply = self._call("GET", f"{_log_path(job, task)}/preview")
        except Refusal as refusal:
            if refusal.code != NO_LOG_YET:
                raise
            reply = {}
        content = (reply.get("content") or "").encode(errors="replace")
        return LogEnd(content, reply.get("full_size") or len(content))

    def whole_log_url(self, job: Job, task: str) -> str | None:
        try:
            return self._call("GET", f"{_log_path(job, task)}/url").get("obs_url")
        except Refusal:
            return None

    def _call(self, method: str, path: str, body: object = None, query: object = None) -> dict[str, Any]:
        return with_retries(lambda: self._call_once(method, path, body, query))

    def _call_once(self, method: str, path: str, body: object = None, query: object = None) -> dict[str, Any]:
        # The SDK's typed calls check nothing, drop fields that they do not know, and lack the one for a whole log.
        try:
            reply = self._client.do_http_request(
                method,
                "/v2/{project_id}" + path,
                query_params=query,
                header_params={"Content-Type": "application/json;charset=UTF-8"},
                body=body,
                response_type="DeleteTrainingJobResponse",  # it has no fields, so any reply fits
            )
        except ServiceResponseException as error:
            raise self._failure(error.status_code, error.error_code, error.error_msg) from None
        except (SdkException, requests.RequestException) as error:
            raise connection_failure(self._endpoint, error, self.keys.hidden(str(error))) from None
        if reply.status_code >= 300:
            raise self._failure(reply.status_code, None, None)
        try:
            answer = json.loads(reply.raw_content or "{}")
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise PassingFailure(
                f"{self._endpoint} did not answer as ModelArts does. Check the endpoint and any proxy."
            )
        return answer

    def _failure(self, status: int, code: str | None, message: str | None) -> NpumigrateError:
        text = self.keys.hidden(explained("ModelArts", status, code, message))
        return PassingFailure(text) if status == 429 or status >= 500 else Refusal(text, code)


def _job_path(job_id: str) -> str:
    return f"/training-jobs/{quote(job_id, safe='')}"


def _log_path(job: Job, task: str) -> str:
    return f"{_job_path(job.id)}/tasks/{quote(task, safe='')}/logs"
