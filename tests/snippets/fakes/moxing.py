"""A MoXing for Python 2.7 and 3 that takes the unhelpful side of each unknown, and can be slow, fail or be killed.

FAKE_OBS is the folder of the buckets. FAKE_DELAY is the seconds that half a file takes. FAKE_FAIL is a pattern for the
calls that fail, and FAKE_FAIL_EVERY makes only every nth of them fail. FAKE_KILL_AT is the number of the write to OBS,
after the file `armed` appears, at which the process gets SIGKILL.
"""

import itertools
import logging
import os
import re
import signal
import time

logging.warning("Using the fake MoXing")
ROOT = os.environ["FAKE_OBS"]
failures, writes = itertools.count(), itertools.count(1)


class MoxFileRespException(Exception):
    pass


def local(url):
    assert isinstance(url, str), repr(url)
    if "://" not in url:
        return url
    key = url.split("://")[1]
    assert "//" not in key and ".." not in key.split("/"), url
    return os.path.join(ROOT, key)


def request(*words):
    line = " ".join(words)
    with open(ROOT + "/calls", "a") as log:
        log.write(os.environ.get("RANK_ID", "-") + " " + line + "\n")
    if re.search(os.environ.get("FAKE_FAIL", "^$"), line):
        count = next(failures)
        if count % int(os.environ.get("FAKE_FAIL_EVERY", 1)) == 0:
            raise MoxFileRespException("403 Forbidden")


def maybe_die():
    if os.path.exists(ROOT + "/armed") and str(next(writes)) == os.environ.get("FAKE_KILL_AT"):
        os.kill(os.getpid(), signal.SIGKILL)


def make_parent(path):
    try:
        os.makedirs(os.path.dirname(path))
    except OSError:
        assert os.path.isdir(os.path.dirname(path)), path


def transfer(source, target):
    """Not atomic: the target holds half of the file for a while."""
    with open(source, "rb") as reader, open(target, "wb", 0) as writer:
        writer.write(reader.read(os.path.getsize(source) // 2))
        if target.startswith(ROOT):
            maybe_die()
        time.sleep(float(os.environ.get("FAKE_DELAY", 0)))
        writer.write(reader.read())


class file:
    @staticmethod
    def exists(url):
        request("exists", url)
        return os.path.exists(local(url))

    @staticmethod
    def is_directory(url):
        request("is_directory", url)
        return os.path.isdir(local(url))

    @staticmethod
    def list_directory(url):
        request("list_directory", url)
        return sorted(os.listdir(local(url)), reverse=True)

    @staticmethod
    def copy(source, target):
        request("upload" if "://" in target else "get", source, target)
        if "://" in target:
            make_parent(local(target))
        transfer(local(source), local(target))

    @staticmethod
    def copy_parallel(source, target):
        request("download", source)
        assert not os.path.isfile(local(source))
        for parent, _, names in os.walk(local(source)):
            for name in names:
                path = os.path.join(target, os.path.relpath(parent, local(source)), name)
                make_parent(os.path.normpath(path))
                transfer(os.path.join(parent, name), path)

    @staticmethod
    def rename(source, target):
        request("rename", source, target)
        maybe_die()
        os.rename(local(source), local(target))

    @staticmethod
    def remove(url):
        request("remove", url)
        maybe_die()
        os.remove(local(url))
