"""What converted Python 2 code needs to give the same results on Python 2.7 and 3.7."""

import math
import sys


def three_way_compare(a, b):
    """Python 2's cmp: -1, 0 or 1."""
    if a == b:
        return 0
    return -1 if a < b else 1


def round_half_away(number):
    """Python 2's round: a half goes away from zero, and the result is a float."""
    fraction, whole = math.modf(number)
    return whole + math.copysign(1.0, fraction) if abs(fraction) >= 0.5 else whole


def python2_pickle_options():
    """Python 3 needs latin1 to read the byte strings, such as NumPy arrays, in a pickle of Python 2."""
    return {} if sys.version_info[0] == 2 else {"encoding": "latin1"}
