"""A stand-in for the file functions of MoXing. It is npumigrate's own, not Huawei's."""

import logging

from . import file

__all__ = ["file"]

# The real one logs through the root logger too, which makes a later `logging.basicConfig` do nothing.
logging.info("Using npumigrate's stand-in for MoXing")
