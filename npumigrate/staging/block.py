"""Finds the staging block in a file, and reads back what it does.

Every release must understand the blocks of earlier ones, so this much is fixed:

- The block lies between a line that starts with BEGIN and one that starts with END.
- The first line says "(data only)" or "(output only)" if the other half was left to the user.
- The last line ends in "(format 2, FINGERPRINT)". A block whose code does not match it was edited. A block of a later
  format counts as edited, so that it is left alone. `first_format` reads those with no format number.
- An inline block starts with a function that holds the helper's code. Any other block imports the helper.
- One call of `stage` says all that the block does. After the script's path, each argument is a call of a step:

      download(FOLDER, URL)                                    an input
      upload(FOLDER, URL), resume_and_upload(FOLDER, URL)      an output
      also_upload(FOLDER)                                      a further place to look for results
      sync_every(SECONDS)                                      from --obs-sync
      code_folder(ROOT, start_in=FOLDER)                       where the script expects to start

  URL is a literal. "--data_url" and "--train_url" stand for the job's. A folder that came from LOCAL=URL is passed
  by keyword, as in `download(folder="bert", url="obs://b/bert")`, and any other is traced again by each run. Other
  steps follow from the script alone, and are not read back.
"""

from __future__ import annotations

import ast
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.semantics.signatures import last_name
from npumigrate.source.lexer import tokens
from npumigrate.source.text import Source
from npumigrate.staging import first_format
from npumigrate.staging.requests import DATA_URL, JOB, TRAIN_URL, StagingRequest, StagingRequests
from npumigrate.staging.routes import Route, Routes, usual_path

BEGIN = "# npumigrate: begin OBS staging"
END = "# npumigrate: end OBS staging"
DATA_ONLY, OUTPUT_ONLY = " (data only)", " (output only)"
_FORMAT = 2
_MARKER = re.compile(rf"(?:{BEGIN}|{END})[^\r\n]*")


class Block(NamedTuple):
    """For an edited block, the routes are those that can still be read."""

    first_line: int
    last_line: int
    statements: tuple[ast.stmt, ...]
    scope: str  # DATA_ONLY, OUTPUT_ONLY or ""
    end_marker: str
    is_edited: bool
    downloads: Routes = ()
    uploads: Routes = ()  # also the checkpoints that are only fetched
    other_outputs: tuple[str, ...] = ()  # folders outside the code folder that are searched for results
    sync_seconds: float | None = None
    start_folder: str = "."  # relative to the script
    is_first_format: bool = False  # it uploads its folders only, and not the rest of the code folder

    @property
    def is_shared(self) -> bool:
        return bool(self.statements) and not isinstance(self.statements[0], ast.FunctionDef)

    @property
    def job_options(self) -> frozenset[str]:
        """Which of "--data_url" and "--train_url" it takes from the job."""
        halves = ((DATA_URL, self.downloads), (TRAIN_URL, self.uploads))
        return frozenset(option for option, routes in halves if any(route.url == JOB for route in routes))

    @property
    def folder_options(self) -> frozenset[str]:
        """The script's options that its folders follow, such as "--data_dir"."""
        calls = [node for step in _steps(self.statements) for node in ast.walk(step) if isinstance(node, ast.Call)]
        names = [call.args[0] for call in calls if last_name(call.func) == "option" and call.args]
        return frozenset(str(name.value) for name in names if isinstance(name, ast.Constant))

    def with_options(self, options: Mapping[str, str]) -> Block:
        """The same block, with the folders of a run whose command line has these options."""
        if self.is_first_format:
            return self
        return _with_steps(self._replace(downloads=(), uploads=(), other_outputs=()), options)

    @property
    def data(self) -> StagingRequests:
        """The values of --obs-data that give this block."""
        return () if self.scope == OUTPUT_ONLY else _requests(self.downloads)

    @property
    def output(self) -> StagingRequests:
        """The values of --obs-output that give this block."""
        return () if self.scope == DATA_ONLY else _requests(self.uploads)


def _requests(routes: Routes) -> StagingRequests:
    found = (StagingRequest(route.folder if route.is_named else None, route.url) for route in routes)
    return tuple(dict.fromkeys(found)) or (StagingRequest(None, JOB),)


class _Marker(NamedTuple):
    line: int
    text: str


def _markers(source: Source) -> list[_Marker]:
    """The markers are comments, which the tree lacks. Only text inside a statement needs the slow split into tokens."""
    found = [_Marker(source.position(match.start())[0], match[0]) for match in _MARKER.finditer(source.text)]
    if not found:
        return []
    spans = [range(source.first_line(item), (item.end_lineno or 0) + 1) for item in source.tree.body]
    if all(source.line(line).startswith(text) and not any(line in span for span in spans) for line, text in found):
        return found
    comments = (token for token in tokens(source.text) if token.kind == "comment" and _MARKER.match(token.text))
    return [_Marker(source.position(token.start)[0], token.text) for token in comments]


@per_module
def find_block(module: Module) -> Block | None:
    marks = _markers(module.source)
    if not marks:
        return None
    first, last = marks[0].line, marks[-1].line
    statements = tuple(statement for statement in module.tree.body if first < statement.lineno < last)
    scope = next((scope for scope in (DATA_ONLY, OUTPUT_ONLY) if scope in marks[0].text), "")
    marker = marks[-1].text.rstrip()
    block = Block(first, last, statements, scope, marker, is_edited=len(marks) != 2)
    if stated := re.search(r"\((\w+)\)", marker):
        downloads, uploads = first_format.routes(statements)
        is_edited = block.is_edited or stated[1] != first_format.fingerprint(statements)
        return block._replace(is_edited=is_edited, downloads=downloads, uploads=uploads, is_first_format=True)
    is_edited = block.is_edited or not marker.startswith(end_marker(checksum(statements)))
    return _with_steps(block._replace(is_edited=is_edited), {})


# The steps


def _with_steps(block: Block, options: Mapping[str, str]) -> Block:
    for step in _steps(block.statements):
        name = last_name(step.func)
        first = step.args[0] if step.args else None
        if name == "download":
            block = block._replace(downloads=(*block.downloads, *_route(step, options)))
        elif name in ("upload", "resume_and_upload"):
            block = block._replace(uploads=(*block.uploads, *_route(step, options)))
        elif name == "also_upload" and first and (folder := usual_path(first, options)):
            block = block._replace(other_outputs=(*block.other_outputs, folder))
        elif name == "sync_every" and isinstance(first, ast.Constant) and isinstance(first.value, int | float):
            block = block._replace(sync_seconds=first.value)
        elif name == "code_folder" and step.keywords:
            block = block._replace(start_folder=usual_path(step.keywords[0].value) or ".")
    return block


def _steps(statements: Iterable[ast.stmt]) -> Iterator[ast.Call]:
    for outer in statements:
        for statement in getattr(outer, "body", ()):
            call = statement.value if isinstance(statement, ast.Expr) else None
            if isinstance(call, ast.Call) and last_name(call.func) == "stage":
                yield from (step for step in call.args if isinstance(step, ast.Call))


def _route(step: ast.Call, options: Mapping[str, str]) -> Iterator[Route]:
    """Yields nothing for a step that was edited beyond reading."""
    given: dict[str | None, ast.expr] = dict(zip(("folder", "url"), step.args, strict=False))
    given.update((keyword.arg, keyword.value) for keyword in step.keywords)
    url = given.get("url")
    if "folder" in given and isinstance(url, ast.Constant) and isinstance(url.value, str):
        is_from_job = url.value in (DATA_URL, TRAIN_URL)
        yield Route(usual_path(given["folder"], options), JOB if is_from_job else url.value, is_named=not step.args)


# The fingerprint


def end_marker(total: int) -> str:
    """Returns the last line of a block whose code has this `checksum`."""
    return f"{END} (format {_FORMAT}, {total % 2**32:08x})"


def checksum(statements: Sequence[ast.stmt]) -> int:
    """Returns a number that is the same on every Python. It ignores layout, docstrings and the order of imports.

    It is a sum over the statements, with a top-level function standing for its body. So the helper's code, which many
    blocks share, needs to be counted only once.
    """
    total = 0
    for outer in statements:
        total += sum(map(statement_checksum, outer.body if isinstance(outer, ast.FunctionDef) else [outer]))
    return total


def statement_checksum(statement: ast.stmt) -> int:
    """Returns what one statement of the block's function adds to its `checksum`."""
    words: list[str] = []
    imported: list[str] = []
    _add_words(statement, words, imported)
    return sum(zlib.crc32(text.encode()) for text in (" ".join(words), *imported))


def _add_words(statement: ast.stmt, words: list[str], imported: list[str]) -> None:
    pending: list[object] = [statement]
    while pending:
        node = pending.pop()
        if type(node) is ast.Name:
            words.append(node.id)
        elif type(node) is ast.Constant:
            words.append(ascii(node.value))
        elif type(node) is str:
            words.append(node)
        elif type(node) is list:
            pending += node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None)
            imported += [f"{package} {alias.name} {alias.asname}" for alias in node.names]
        elif isinstance(node, ast.AST) and not (type(node) is ast.Expr and type(node.value) is ast.Constant):
            words.append(type(node).__name__)
            # Fields that later Pythons add are empty in this code, and so add no words.
            pending += [getattr(node, field, None) for field in node._fields if field != "ctx"]
