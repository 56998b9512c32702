"""Writes the staging block for a plan."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from string import Template

from npumigrate.analysis.module import Module
from npumigrate.analysis.paths import strings
from npumigrate.analysis.paths.folders import Folder
from npumigrate.analysis.paths.values import Mark, Option, Parts

from . import _obs_parts as parts
from ._obs_block import BEGIN, END, fingerprint
from ._obs_plan import DATA_URL, JOB_OPTIONS, TRAIN_URL, Plan, Transfer
from ._obs_requests import JOB

_LIBRARIES = (
    "atexit",
    "fcntl",
    "fnmatch",
    "glob",
    "logging",
    "os",
    "shutil",
    "signal",
    "sys",
    "tempfile",
    "traceback",
    "zlib",
)
_WIDTH = 110
_ARGUMENT_READERS = frozenset(("absl", "click", "configargparse", "docopt", "fire", "gflags", "sacred", "typer"))


def block_lines(module: Module, plan: Plan, name: str, scope: str) -> list[str]:
    """`scope` goes after the first marker."""
    body = list(_Writer(module, plan).body())
    used = {node.id for node in ast.walk(_parsed(body)) if isinstance(node, ast.Name)}
    imports = ", ".join(library for library in _LIBRARIES if library in used)
    call = [f"{name}()"] if module.source.is_notebook else ['if __name__ == "__main__":', f"    {name}()"]
    code = [f"def {name}():", *(line and f"    {line}" for line in (f"import {imports}", *body)), "", "", *call]
    return [BEGIN + scope, *code, f"{END} ({fingerprint(_parsed(code).body)})"]


def _parsed(lines: list[str]) -> ast.Module:
    return ast.parse("\n".join(lines))


class _Writer:
    def __init__(self, module: Module, plan: Plan) -> None:
        self._module, self._plan = module, plan
        self._literal = module.source.literal
        self._is_notebook = module.source.is_notebook
        self._halves = ((DATA_URL, plan.inputs), (TRAIN_URL, [*plan.outputs, *plan.checkpoints]))
        urls = [transfer.request.url for transfer in plan.transfers]
        features = {
            "job": JOB in urls,
            "optional": set(urls) == {JOB},
            "inputs": plan.inputs,
            "outputs": plan.outputs,
            "patterns": any(transfer.folder.is_pattern for transfer in plan.outputs),
            "logging": "logging.basicConfig" in plan.trace.called,
        }
        self._features = {feature for feature, is_needed in features.items() if is_needed}

    def body(self) -> Iterator[str]:
        plan, is_job = self._plan, "job" in self._features
        tables = {"inputs": plan.inputs, "checkpoints": plan.checkpoints, "outputs": plan.outputs}
        fetched = [name for name in ("inputs", "checkpoints") if tables[name]]
        settings = [*self._urls(), *self._arguments()]
        for name, transfers in tables.items():
            settings += self._table(name, transfers)
        if any("given" in re.sub(r'"(\\.|[^"\\])*"', "", line) for line in settings):
            yield from self._part(parts.GIVEN)
        yield from settings
        if not self._is_notebook and any(transfer.folder.option for transfer in plan.outputs):
            yield from self._part(parts.REFUSE_WIDE_OUTPUT)
        yield from self._part(parts.IMPORT_MOXING, every=" + ".join(name for name in tables if tables[name]))
        if not self._is_notebook:
            yield 'rank = os.getenv("RANK_ID", "0").split("-")[-1]'
        if is_job or (plan.outputs and not self._is_notebook):
            yield from self._part(parts.COPY)
        if fetched:
            yield from self._part(parts.DOWNLOAD)
            yield from self._part(
                parts.FETCH if self._is_notebook else parts.FETCH_ONCE_A_HOST,
                fetched=self._worth_fetching(" + ".join(fetched)),
                if_required=" and (folder, url) in inputs" * bool(plan.checkpoints),
            )
        if plan.outputs:
            yield from self._part(parts.UPLOAD_AFTER_CELLS if self._is_notebook else parts.UPLOAD_AT_EXIT)

    def _part(self, template: str, **values: str) -> Iterator[str]:
        for line in template.splitlines():
            code, _, needs = line.partition("  #? ")
            if all((need.lstrip("!") in self._features) != need.startswith("!") for need in needs.split()):
                yield Template(code).substitute(values)

    def _worth_fetching(self, rows: str) -> str:
        """Not where the job gave no URL, or the user pointed the script itself at OBS."""
        may_be_remote = any(item.folder.option for item in (*self._plan.inputs, *self._plan.checkpoints))
        tests = ["row[1]"] * ("job" in self._features) + ['"://" not in row[0]'] * may_be_remote
        return f"[row for row in {rows} if {' and '.join(tests)}]" if tests and not self._is_notebook else rows

    # URLs and arguments

    def _urls(self) -> Iterator[str]:
        asked = [option for option, transfers in self._halves if transfers]
        if "optional" in self._features:
            # Either argument shows that this is a job, even where the script has no use for it.
            asked = [option for option in (DATA_URL, TRAIN_URL) if option not in self._plan.trace.option_names]
            yield f"""if {" and ".join(f'"{option}" not in words' for option in asked)}:"""
            yield "    return"
        for option, transfers in self._halves:
            traced = next((transfer.request for transfer in transfers if not transfer.request.local), None)
            if traced:
                yield f"{option[2:]} = {self._url(traced.url, option)}"

    def _url(self, url: str, option: str) -> str:
        return f'given.get("{option}")' if url == JOB else self._literal(url)

    def _arguments(self) -> Iterator[str]:
        trace = self._plan.trace
        if self._is_notebook:
            return
        if trace.reads_arguments or not trace.is_complete or self._module.imported_packages & _ARGUMENT_READERS:
            added = [f'"{option}"' for option in JOB_OPTIONS if option not in trace.option_names]
            yield from self._part(parts.HIDE_JOB_OPTIONS, added=f"[{', '.join(added)}]")
        for url_option, transfers in self._halves:
            unset = (item for item in transfers if item.folder.option and not item.folder.option.default)
            for option, transfer in {item.folder.option: item for item in unset}.items():
                if option and (value := _supplied(option, url_option == DATA_URL)):
                    tests = [f"{self._literal(name)} not in words" for name in option.names]
                    tests = [url_option[2:]] * (transfer.request.url == JOB) + tests
                    yield f"if {' and '.join(tests)}:  # it has no default"
                    yield f"    sys.argv += [{self._literal(option.names[0])}, {self._literal(value)}]"

    # Folders

    def _table(self, name: str, transfers: list[Transfer]) -> list[str]:
        option = DATA_URL if name == "inputs" else TRAIN_URL
        rows = []
        for folder, request, _, subfolder in transfers:
            url = self._url(request.url, option) if request.local else option[2:]
            if subfolder:
                url = f"{url} and " * (request.url == JOB) + f"os.path.join({url}, {self._literal(subfolder)})"
            if folder.is_pattern and name == "checkpoints":
                folder = Folder(strings.parent(folder.parts).parts or (".",))
            rows.append(f"({self._path(folder.parts, name == 'inputs')}, {url})")
        one_line = f"{name} = [{', '.join(rows)}]"
        if len(one_line) <= _WIDTH or len(rows) == 1:
            return [one_line] if rows else []
        return [f"{name} = [", *(f"    {row}," for row in rows), "]"]

    def _path(self, path: Parts, is_data: bool) -> str:
        first, rest = (path[0], path[1:]) if path else ("", ())
        if first is Mark.HOME and all(isinstance(part, str) for part in rest):
            return f"os.path.expanduser({self._literal('~' + ''.join(map(str, rest)))})"
        if len(path) > 1 and isinstance(path[-1], Option):
            return f"os.path.join({self._path(path[:-1], is_data)}, {self._path(path[-1:], is_data)})"
        if first is Mark.HERE:
            code = '"."' if self._is_notebook else "os.path.dirname(os.path.abspath(__file__))"
        elif first is Mark.HOME:
            code = 'os.path.expanduser("~")'
        else:
            code = self._option(first, is_data) if isinstance(first, Option) else self._literal(str(first))
        return " + ".join([code, *(self._path((part,), is_data) for part in rest)])

    def _option(self, option: Option, is_data: bool) -> str:
        code = self._path(option.default or (_supplied(option, is_data) or "",), is_data)
        for name in reversed(option.names):
            if not name.startswith("-"):
                code = f"os.getenv({self._literal(name)}, {code})"
            elif not self._is_notebook:
                code = f"given.get({self._literal(name)}, {code})"
        code = f"os.path.expanduser({code})" if option.is_expanded else code
        return f'(os.path.dirname({code}) or ".")' if option.is_parent else code


def _supplied(option: Option, is_data: bool) -> str | None:
    """The value for an option that has no default. The name of a data file cannot be made up."""
    if is_data:
        return None if option.is_parent else "data/"
    return "output/model" if option.is_parent else "output/"
