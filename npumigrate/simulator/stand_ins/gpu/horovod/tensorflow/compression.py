"""horovod.tensorflow.compression"""

from .._job import Compression

__all__ = ["Compression"]
