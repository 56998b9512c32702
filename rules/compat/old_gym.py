"""Remove the calls of `env.monitor`, which gym dropped in 2017.

The monitor recorded videos and scores for OpenAI's scoreboard, which is closed. Training does not depend on it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.rule_api import Finding, Fix, Module, Phase, Settings

from ._conditions import is_guarded

PHASE = Phase.REPAIR
EXAMPLE = """\
import gym
import tensorflow as tf

env = gym.make("CartPole-v0")
env.monitor.start("videos", force=True)
"""

_MONITOR_CALLS = frozenset(f"gym.make().monitor.{name}" for name in ("start", "configure", "flush", "close"))


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    message = "gym no longer has env.monitor. To keep its records, use gym.wrappers.Monitor with video_callable=False."
    for call in module.calls_to(_MONITOR_CALLS):
        if is_guarded(module, call):
            continue
        statement = module.parent(call)
        if isinstance(statement, ast.Expr):
            yield Finding(call, message, Fix(module).remove(statement), shown=True)
        else:
            yield Finding(call, message)
