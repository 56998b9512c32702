"""A call that receives a config: one that opens a session, or one that builds an Estimator."""

from __future__ import annotations

import ast
from enum import Enum, auto
from typing import NamedTuple

from npumigrate.semantics.arguments import Slot, hidden_arguments, visible_argument
from npumigrate.semantics.module import Module


class Family(Enum):
    """Receivers that are configured in the same way."""

    # These take a ConfigProto.
    SESSION = auto()
    MONITORED_SESSION = auto()
    SLIM = auto()
    SUPERVISOR = auto()
    # These take a RunConfig, each of its own class.
    ESTIMATOR = auto()
    LEARN_ESTIMATOR = auto()
    TPU_ESTIMATOR = auto()
    NPU_ESTIMATOR = auto()


class Receiver(NamedTuple):
    """A library class or function that takes a config."""

    family: Family
    title: str  # its name in messages
    slot: Slot

    def with_explicit_self(self) -> Receiver:
        """Returns the receiver as it is called in `Class.method(self, ...)`."""
        if self.slot.position is None:
            return self
        return self._replace(slot=self.slot._replace(position=self.slot.position + 1))


class PassedConfig(NamedTuple):
    """An expression that a site gets as its config, and the file where it is written."""

    module: Module
    node: ast.expr


class ConfigSite(NamedTuple):
    """One call of a `Receiver`."""

    module: Module
    call: ast.Call
    family: Family
    title: str
    slot: Slot
    is_sure: bool = True  # False if the callee is something else on some paths

    @property
    def given(self) -> ast.expr | None:
        """The config, if it is written in the call."""
        return visible_argument(self.call, self.slot)

    @property
    def configs(self) -> list[PassedConfig]:
        """The config that is written in the call, or else those that its `**kwargs` are seen to hold."""
        if given := self.given:
            return [PassedConfig(self.module, given)]
        return [PassedConfig(*found) for found in hidden_arguments(self.module, self.call, self.slot)]

    @property
    def takes_session_creator(self) -> bool:
        """True for MonitoredSession, whose slot is not for a config but for the object that holds one."""
        return self.slot.keyword == "session_creator"
