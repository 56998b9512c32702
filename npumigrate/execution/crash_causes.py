"""Says why a script crashed, from the exception that Python or a library raised, and what to do about it."""

from __future__ import annotations

import re
from typing import NamedTuple

from npumigrate.execution.events import FailedDownload, UncaughtError
from npumigrate.execution.runtime.known_packages import package_for_module

_OLD_CODE = "Run npumigrate on the file: it converts what it can, and reports the rest with the line to change."
_OTHER_VERSION = "Pin the version that the script was written for in requirements.txt, or give it to --with."
# "module 'tensorflow' has no attribute 'pack'" or "cannot import name 'imread' from 'scipy.misc'".
_LACKS_NAME = re.compile(r"module '([\w.]+)' has no attribute|cannot import name '\w+' from '([\w.]+)'")
_NETWORK_ERROR = (
    r"^(URLError|HTTPError|ContentTooShortError|Connection\w*Error|RemoteDisconnected|gaierror|timeout):"
    r"|URL fetch failure|urlopen error"
)
_TENSORFLOW = ("tensorflow", "tensorflow_core", "tensorflow_estimator")


class _Cause(NamedTuple):
    # Searched for in "Type: message".
    pattern: str
    explanation: str


# The first that matches wins.
_CAUSES = (
    _Cause(
        r"only supports? (the )?NHWC|NCHW.*(CPU|not (yet )?supported)|No OpKernel was registered|[Cc]u[Dd][Nn][Nn]"
        r"|Cannot assign a device|not (yet )?(supported|implemented) on (the )?CPU|libcu\w+\.so",
        "The cause is the CPU: the script asks for an op or a device that TensorFlow has only with a GPU. "
        "Pass the arguments that choose its CPU form after --, such as NHWC data or plain RNN cells.",
    ),
    _Cause(
        r"^(MemoryError|ResourceExhaustedError):",
        "The cause is the CPU: this machine ran out of memory. Pass a smaller batch size after --.",
    ),
    _Cause(
        r"^(TclError|NoSuchDisplayException):|No available video device|^EOFError: EOF when reading a line"
        r'|Library "GLU?" not found',
        "The cause is a window or a keyboard, and an NPU host has neither. Run the script without them.",
    ),
    _Cause(
        r"No such file or directory: '(latex|dvipng|\w+latex)'|latex could not be found",
        "The cause is a program: matplotlib asks for LaTeX, which this machine lacks, and an NPU host may too. "
        'Set rcParams["text.usetex"] to False, and save no figure as PGF.',
    ),
    _Cause(
        r"^(FileNotFoundError|NotADirectoryError|IsADirectoryError):|No such file or directory|^OSError:.* not found"
        r"|^(OSError|IOError):.*does not exist|Failed to find any matching files|not a valid checkpoint"
        r"|^LookupError:[\s*]+Resource",
        "The cause is its data: a file or folder is missing. Put it there, pass its path after --, "
        "or name the folder to run in with --cwd.",
    ),
    _Cause(
        r"^(DataLossError|BadZipFile|BadGzipFile|EmptyDataError|ParserError):|Not a gzipped file"
        r"|invalid load key|Invalid magic number|Compressed file ended",
        "The cause is its data: a file is damaged or has another format. "
        "Check that it is not an unfinished download or a Git LFS pointer.",
    ),
    _Cause(
        r"^(SyntaxError|TabError):|name '(xrange|unicode|basestring|long|raw_input|reduce|reload|unichr|file)' is not"
        r"|no attribute '(iteritems|iterkeys|itervalues|has_key|setdefaultencoding|maxint)'"
        r"|'(dict_keys|dict_values|dict_items|map|filter|zip|range)' object|object of type '(map|filter|zip)'"
        r"|'float' object cannot be interpreted as an integer|slice indices must be integers"
        r"|generator raised StopIteration|^UnicodeDecodeError: 'ascii'",
        f"The cause looks like old code: Python 2, where the device has Python 3.7. {_OLD_CODE}",
    ),
    _Cause(
        r"Only call `\w+` with named arguments|got list containing Tensors|^(DuplicateFlag|UnrecognizedFlag)Error:"
        r"|^AttributeError: (_parse_flags|\w*__flags)|allow_pickle=False"
        r"|only integer scalar arrays can be converted",
        f"The cause is old code, written for an earlier TensorFlow or NumPy. {_OLD_CODE}",
    ),
    _Cause(
        r"Cannot convert a symbolic Tensor",
        "The cause is old code: it gives a tensor to NumPy, which TensorFlow 1.15 refuses. "
        "Use TensorFlow's function on this line, such as tf.ones_like for np.ones_like.",
    ),
)


def crash_cause(error: UncaughtError) -> str:
    """Return an empty string for an exception that shows no cause."""
    if (error["missing_module"] or "").partition(".")[0] in _TENSORFLOW:
        return _lacks_name("tensorflow")
    if module := module_that_lacks_a_name(error):
        return _lacks_name(module)
    text = f"{error['type']}: {error['message']}"
    if re.search(_NETWORK_ERROR, text):
        return _failed_download(error["download"])
    return next((cause.explanation for cause in _CAUSES if re.search(cause.pattern, text)), "")


def module_that_lacks_a_name(error: UncaughtError) -> str | None:
    found = _LACKS_NAME.search(error["message"])
    return found[1] or found[2] if found else None


def _failed_download(download: FailedDownload | None) -> str:
    if download is None:
        return "The cause is its data: a download failed. Put the files where the script would save them."
    place = f"as {download['file']}" if download["file"] else "where the script would"
    return (
        f"The cause is its data: it could not download {download['url']}. Get that file in another way, "
        f"and save it {place}. The script may need more files from the same place."
    )


def _lacks_name(module: str) -> str:
    if module.partition(".")[0] in _TENSORFLOW:
        return f"The cause is old code, or code for TensorFlow 2: this TensorFlow lacks this name. {_OLD_CODE}"
    if package := package_for_module(module):
        return f"The cause is a package: this version of {package.name} lacks the name. {_OTHER_VERSION}"
    return ""
