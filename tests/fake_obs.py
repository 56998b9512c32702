"""A moto server on loopback in the role of OBS, which records the SDK's requests and can spoil them."""

import threading
from contextlib import contextmanager
from pathlib import Path

import boto3
from moto.server import create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request


class _Quiet(WSGIRequestHandler):
    def log(self, *arguments):
        pass


@contextmanager
def serving(application, ssl_context=None):
    """Yields the port on 127.0.0.1."""
    server = make_server("127.0.0.1", 0, application, True, request_handler=_Quiet, ssl_context=ssl_context)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()


class FakeObs:
    """`spoil` gets each of the SDK's requests, and may return a response to send in place of moto's."""

    def __init__(self, bucket):
        self.bucket = bucket
        self.requests = []
        self.page_size = 1000
        self.spoil = lambda request: None
        self._moto = create_backend_app("s3")

    def __call__(self, environ, start_response):
        request = Request(environ, shallow=True)
        if "Boto3" not in request.user_agent.string:
            self.requests.append(request)
            if response := self.spoil(request):
                environ["wsgi.input"].read(request.content_length or 0)
                return response(environ, start_response)
            if "prefix" in request.args and "max-keys" not in request.args:
                environ["QUERY_STRING"] += f"&max-keys={self.page_size}"
        return self._moto(environ, start_response)

    def start(self, endpoint):
        self.endpoint = endpoint
        keys = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up"}
        self._client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
        self._client.create_bucket(Bucket=self.bucket)

    def url(self, key):
        return f"obs://{self.bucket}/{key}"

    def put(self, key, content):
        self._client.put_object(Bucket=self.bucket, Key=key, Body=content)

    def signed_url(self, key, content):
        self.put(key, content)
        return self._client.generate_presigned_url("get_object", {"Bucket": self.bucket, "Key": key})

    def get(self, key):
        return self._client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def keys(self, prefix=""):
        """With the empty objects that stand for folders."""
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", ())]

    def files(self, prefix=""):
        return {key.removeprefix(prefix): self.get(key) for key in self.keys(prefix) if not key.endswith("/")}

    def uploaded(self):
        """The keys that the SDK has sent content for since the last call."""
        sent = [request for request in self.requests if request.method == "PUT" and request.content_length]
        self.requests.clear()
        return sorted(request.path.removeprefix(f"/{self.bucket}/") for request in sent)

    def copy_to(self, prefix, folder: Path):
        for name, content in self.files(prefix).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    def copy_from(self, folder: Path):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(path.relative_to(folder).as_posix(), path.read_bytes())
