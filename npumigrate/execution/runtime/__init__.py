"""Finds or installs the Python that has TensorFlow, in which users' scripts run."""

from npumigrate.execution.runtime.model import Runtime, RuntimeRequest
from npumigrate.execution.runtime.provide import get_runtime

__all__ = ["Runtime", "RuntimeRequest", "get_runtime"]
