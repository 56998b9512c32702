"""Which download an exception has ended, so that the user can fetch the file by hand."""

from __future__ import annotations

import os
import traceback

# The functions that download a file, by module and name, with their variables for the URL and for the file.
_DOWNLOADERS = {
    ("base", "maybe_download"): ("source_url", "filepath"),  # TensorFlow's MNIST reader
    ("input_data", "_maybe_download"): ("source_url", "filepath"),
    ("data_utils", "get_file"): ("origin", "fpath"),  # Keras
    ("request", "urlretrieve"): ("url", "filename"),
    ("request", "urlopen"): ("url", ""),
}


def failed_download(error: BaseException) -> dict[str, str | None] | None:
    """Use the outermost downloader, because an inner one may write to a temporary file."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "").rpartition(".")[2]
        names = _DOWNLOADERS.get((module, frame.f_code.co_name))
        if names is None:
            continue
        url, file = map(frame.f_locals.get, names)
        if isinstance(url, str):
            return {"url": url, "file": os.path.abspath(file) if isinstance(file, (str, os.PathLike)) else None}
    return None
