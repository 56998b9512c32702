"""The former names of invocation.py, for cli/."""

from npumigrate.execution.invocation import Invocation as Program
from npumigrate.execution.invocation import find_invocation as find_program

__all__ = ["Program", "find_program"]
