"""A stand-in for npu_bridge that runs on a CPU. It is npumigrate's own, not Huawei's.

It has the real package's names, signatures and traps. Like the releases before r1.9.0, it does not
configure sessions on import: that would hide the very sessions that a migration missed.
"""

import atexit

from .estimator.npu import npu_estimator
from .estimator.npu.npu_plugin import npu_close
from .hccl import hccl_ops

__all__ = ["hccl_ops", "npu_close", "npu_estimator"]
__version__ = "1.15.0"

# In the real package this stops the profiler, which then writes its last data.
atexit.register(npu_close)
