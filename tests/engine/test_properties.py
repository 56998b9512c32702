"""Generated programs in generated layouts: the output parses, settles, and keeps every other byte."""

import ast
import re

import migrating  # noqa: F401  (makes faults in the engine raise)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from npumigrate import migrate_source
from npumigrate.report.hunks import changes

IMPORTS = (
    ("import tensorflow as tf", "tf.Session"),
    ("import tensorflow.compat.v1 as tf", "tf.InteractiveSession"),
    ("import os, tensorflow as 框架", "框架.compat.v1.Session"),
    ("from tensorflow import Session as S  # 会话", "S"),
    ("import tensorflow as tf; session = 1", "tf.train.MonitoredTrainingSession"),
    ("try:\n\timport tensorflow as tf\nexcept ImportError:\n\ttf = None", "tf . Session"),
)
ARGUMENTS = (
    "", "'表'", "config=c", "graph=g,", "**k", "config=(c)", "\n\tgraph=g,  # 图\n", "'',\n  graph=g  # )\n",
    "config=c if d else None", " # empty\n", "graph=g, \\\n config=f(x for x in y)",
)  # fmt: skip
USES = (
    "s = {}", "{}", "with {} as s: pass", "a = '中'; s = {}; b = 2", "if a: s = {}", "print([{} for _ in a])",
    "f = lambda: {}", "s = {}  # 注释 \\", "s = \\\n\t{}", "@wrap({})\ndef g(): pass",
    "if a:\n\tpass\nelif {}:\n\tpass",
)  # fmt: skip
OTHERS = ("", "# comment", "x = 1", "config = 2", "t = '''\n  tf.Session()\n'''", "\f", "u = 'a\x0cb'", "import sys")
BLOCKS = ("def f():", "class C:", "if a:", "for i in a:", "while a:", "with a:", "async def h():")


@st.composite
def programs(draw):
    header, callee = draw(st.sampled_from(IMPORTS))
    lines, depth, sessions = [draw(st.sampled_from(("", '"""Doc."""', "#!/usr/bin/env python"))), header], 0, 0
    for _ in range(draw(st.integers(1, 5))):
        depth = draw(st.integers(0, depth))
        for block in draw(st.lists(st.sampled_from(BLOCKS), max_size=2)):
            lines.append("\t" * depth + block)
            depth += 1
        use = draw(st.sampled_from(USES)).format(f"{callee}({draw(st.sampled_from(ARGUMENTS))})")
        sessions += 1
        for statement in (use, draw(st.sampled_from(OTHERS))):
            lines += ["\t" * depth + line for line in statement.split("\n")]
    text = "\n".join(lines).replace("\t", draw(st.sampled_from(("\t", "  ", "    ")))) + draw(
        st.sampled_from(("", "\n"))
    )
    endings = draw(st.sampled_from((["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"])))
    text = re.sub("\n", lambda _: draw(st.sampled_from(endings)), text)
    return text, draw(st.sampled_from(("utf-8", "utf-8-sig", "gbk"))), sessions


def is_subsequence(old, new):
    remaining = iter(new)
    return all(item in remaining for item in old)


@settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(programs())
def test_any_program(program):
    text, encoding, sessions = program
    data = text.encode(encoding)
    result = migrate_source(data, no_obs=True)
    ast.parse(re.sub("\r\n?", "\n", result.code.decode(encoding)))
    assert [note.fix for note in result.findings if "session" in note.rule] == ["applied"] * sessions
    assert not migrate_source(result.code, no_obs=True).changed
    assert is_subsequence(data, result.code), "these edits only add"
    untouched = [line for line in data.splitlines(True)[:-1] if not re.search(rb"Session|S\(|graph|config|\)|''", line)]
    assert is_subsequence([line for line in untouched if b"tensorflow" not in line], result.code.splitlines(True))
    assert set(re.findall(rb"\r\n|\r|\n", result.code)) <= set(re.findall(rb"\r\n|\r|\n", data))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(*[st.lists(st.sampled_from(["a", "b", "c", "", "d"]), max_size=60)] * 2)
def test_a_diff_leads_from_the_old_lines_to_the_new(old, new):
    patched = list(old)
    for change in reversed(list(changes(old, new))):
        patched[change.old_start : change.old_end] = new[change.new_start : change.new_end]
    assert patched == new
