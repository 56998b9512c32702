"""Fuzzes the notebook splicer against the json module.

    python tests/fuzz/notebook_splicer.py [SECONDS] [SEED]

Only cell sources may change, no line of them may be lost, and a second run changes nothing.
"""

import json
import os
import random
import sys
import time
from pathlib import Path

from npumigrate.engine.files import DEBUG_VARIABLE, migrate_bytes
from npumigrate.frameworks.names import new_project
from npumigrate.settings import Settings

LINES = (
    "import tensorflow as tf", "import tensorflow as tf", "import os", "import cPickle", "os.environ['A'] = '1'",
    "sess = tf.Session()", "with tf.Session() as s:\n    s.run(x)", "tf.Session(config=c).run(x)",
    "def f():\n\treturn tf.Session(\n\t\tgraph=g,  # 图\n\t)", "%matplotlib inline", "%time s = tf.Session()",
    "!echo 'it\"s (", "!ls \\\n  -l", "files = !ls", "tf.Session?", "%%time", "%%bash", "pip install x", "cd ..",
    "if x:\n    !rm y", "x = (1\n% 2)", 's = """\n%d\n!x\n"""', "print 'old'", "# 注释 \u2028 😀",
    "a = '\\u4e2d/<'", "", "  ", "\f", "x = (", "  indented = 1", "y = 1;", "z = 1 \\", "# a \\", "\ud83d", "await f()",
)  # fmt: skip
MARK = 'KEEP \\ " é / source'


def notebook(chance):
    def cell():
        ending = chance.choice(("\n", "\n", "\n", "\r\n", "\r"))
        code = "\n".join(chance.choices(LINES, k=chance.randint(0, 4))) + chance.choice(("", "\n"))
        code = code.replace("\n", ending)
        cut = chance.randint(0, len(code))
        source = chance.choice((code, code.splitlines(True), code.splitlines(True), [code[:cut], code[cut:]]))
        members = [
            ("cell_type", chance.choice(("code", "code", "code", "markdown"))),
            ("source", source),
            ("metadata", {"source": [MARK], "number": 1e10}),
            ("outputs", [{"text": ["sess = tf.Session()\n", MARK]}]),
        ]
        return dict(chance.sample(members, len(members)))

    document = {"cells": [cell() for _ in range(chance.randint(0, 5))], "metadata": {}, "nbformat": 4}
    text = json.dumps(document, indent=chance.choice((None, 1, 2, "\t")), ensure_ascii=chance.random() < 0.5)
    text = text.replace("\n", chance.choice(("\n", "\r\n"))).replace("/", chance.choice(("/", "\\/")))
    data = chance.choice((b"", b"", b"\xef\xbb\xbf")) + text.encode(errors="backslashreplace")
    if chance.random() < 0.1:
        at = chance.randrange(len(data))
        data = data[:at] + chance.choice((b"", b"]", b'"', b"null", b"1", b"\xff")) + data[at + chance.randint(0, 9) :]
    return data


def migrated(data):
    return migrate_bytes(data, Path("fuzz.ipynb"), Settings(), new_project(), on_disk=False)


def without_sources(data):
    document = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    return document, ["".join(cell.pop("source", None) or "") for cell in document["cells"]]


def fault_in(data):
    result = migrated(data)
    if result.status != "changed":
        return None if result.migrated == data else "an unchanged file has other bytes"
    (before, old_sources), (after, new_sources) = without_sources(data), without_sources(result.migrated)
    if before != after or data.count(b"10000000000.0") != result.migrated.count(b"10000000000.0"):
        return "something outside the sources changed"
    for old, new in zip(old_sources, new_sources, strict=True):
        remaining = iter(new)
        kept = old.replace("print 'old'", "print'old'")  # a bracket takes the place of that space
        if "cPickle" not in old and not all(character in remaining for character in kept):
            return "text was lost"
    return None if migrated(result.migrated).status == "unchanged" else "a second run changes it"


def main(seconds="600", seed="0"):
    os.environ[DEBUG_VARIABLE] = "1"
    chance = random.Random(seed)
    deadline, count, faults = time.monotonic() + float(seconds), 0, 0
    while time.monotonic() < deadline:
        data = notebook(chance)
        count += 1
        try:
            fault = fault_in(data)
        except Exception as error:
            fault = f"crashed: {error!r}"
        if fault:
            faults += 1
            print(ascii((fault, data)), flush=True)
    print(f"{count} inputs, {faults} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
