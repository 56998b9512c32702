"""Fuzzes the Python 2 reader against a real Python 2.7.

    python tests/fuzz/python2_reader.py PYTHON27 FOLDER_OF_PYTHON2_CODE [SECONDS] [SEED]

Whatever 2.7 compiles must be read, and must still compile once migrated. Anything else may only be refused.
"""

import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

from npumigrate import NpumigrateError, migrate_source
from npumigrate.engine.files import DEBUG_VARIABLE

ORACLE = """
import sys, warnings
warnings.simplefilter("ignore")
while True:
    size = sys.stdin.readline()
    if not size:
        break
    try:
        compile(sys.stdin.read(int(size)), "fuzz", "exec")
        print "yes"
    except Exception:
        print "no"
    sys.stdout.flush()
"""
PIECES = [
    "print ", "print >>f, ", "print x,", "exec ", "exec c in g, l", "`x`", "`", "<>", "0777", "10L", "0xFFl", "09.5",
    "ur'a'", "u'\\u'", "b'\\N'", "'C:\\Users'", "async", "await", "nonlocal", "True = 1", "raise E, x", "except E, e:",
    "lambda (a, b): a", "(a, b)", "\\\n", "        ", "\r\n", "'''", " if ", " else ", " for x in 1, 2", " in ", "not ",
    "**", "tf.Session()", "tf.Session(config=c)", "tf.Session(**k)", *",;:()[]\t\f\n#*=.@-1x",
]  # fmt: skip
PIECES += ["\nsess = tf.Session()\n", "\n\tsess = tf.Session()\n", "\nprint tf.Session().run(x)\n"]


def snippets(folder):
    for path in sorted(folder.rglob("*.py")):
        text = path.read_text("latin-1")
        parts = re.split(r"\n(?=(?:def|class) )", text) if text.isascii() else []
        yield from (part + "\n" for part in parts if len(part) < 1500)


def mutated(text, chance):
    for _ in range(chance.randint(0, 3)):
        spots = [match.span() for match in re.finditer(r"\w+|\s+|.", text)] or [(0, 0)]
        start, end = chance.choice(spots)
        text = text[:start] + chance.choice(PIECES) + text[chance.choice((start, end)) :]
    text = text.replace("        ", "\t") if chance.random() < 0.2 else text
    return ("import tensorflow as tf\n" + text + "\nprint tf.Session()\n").encode()


def fault_in(data, compiles):
    is_valid = compiles(data)
    try:
        result = migrate_source(data)
    except NpumigrateError as error:
        return f"refused: {error}" if is_valid else None
    except Exception as error:
        return f"crashed: {error!r}"
    if is_valid and not compiles(result.code):
        return "the output does not compile"
    return "a second run changes it" if migrate_source(result.code).changed else None


def main(python, folder, seconds="600", seed="0"):
    os.environ[DEBUG_VARIABLE] = "1"
    oracle = subprocess.Popen([python, "-c", ORACLE], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def compiles(data):
        oracle.stdin.write(b"%d\n%s" % (len(data), data))
        oracle.stdin.flush()
        return oracle.stdout.readline().strip() == b"yes"

    seeds, chance = list(snippets(Path(folder))), random.Random(seed)
    deadline, count, faults = time.monotonic() + float(seconds), 0, 0
    while time.monotonic() < deadline:
        data = mutated(chance.choice(seeds), chance)
        count += 1
        if fault := fault_in(data, compiles):
            faults += 1
            print(repr((fault, data)), flush=True)
    print(f"{count} inputs, {faults} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
