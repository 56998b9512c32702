"""A stand-in for npu_bridge that runs on a CPU. It is npumigrate's own, not Huawei's.

It has the real package's names, signatures and traps. Like the releases before r1.9.0, it does not
configure sessions on import: that would hide the very sessions that a migration missed.
"""

from .estimator.npu import npu_estimator
from .hccl import hccl_ops

__all__ = ["hccl_ops", "npu_estimator"]
__version__ = "1.15.0"
