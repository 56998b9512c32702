"""Writes the staging block for a plan."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from string import Template

from npumigrate.rule_api import Module
from npumigrate.staging.block import BEGIN, END
from npumigrate.staging.first_format import fingerprint
from npumigrate.staging.paths import strings
from npumigrate.staging.paths.folders import Folder
from npumigrate.staging.paths.values import OptionText
from npumigrate.staging.plan import DATA_URL, JOB_OPTIONS, TRAIN_URL, StagingPlan, Transfer
from npumigrate.staging.requests import JOB

from . import parts
from .paths import PathWriter

_LIBRARY = re.compile(r"\b(atexit|fnmatch|glob|logging|os|shutil|signal|sys|tempfile|traceback|zlib)\.\w")
_WIDTH = 110
_ARGUMENT_READERS = frozenset(("absl", "click", "configargparse", "docopt", "fire", "gflags", "sacred", "typer"))


def block_lines(module: Module, plan: StagingPlan, name: str, scope: str) -> list[str]:
    """`scope` goes after the first marker."""
    body = list(_Writer(module, plan).body())
    imports = ", ".join(sorted(set(_LIBRARY.findall("\n".join(body)))))
    if imports:
        body.insert(0, f"import {imports}")
    call = [f"{name}()"] if module.source.is_notebook else ['if __name__ == "__main__":', f"    {name}()"]
    indented = [f"    {line}" if line else "" for line in body]
    code = [f"def {name}():", *indented, "", "", *call]
    checksum = _fingerprint_of("\n".join(code))
    return [BEGIN + scope, *code, f"{END} ({checksum})"]


@lru_cache(maxsize=64)  # the scripts of a project often get the same block
def _fingerprint_of(code: str) -> str:
    return fingerprint(ast.parse(code).body)


def _names_in(lines: list[str]) -> set[str]:
    return {node.id for node in ast.walk(ast.parse("\n".join(lines))) if isinstance(node, ast.Name)}


def _may_be_file(url: str) -> bool:
    return "." in url.partition("://")[2].partition("/")[2].rpartition("/")[2]


class _Writer:
    def __init__(self, module: Module, plan: StagingPlan) -> None:
        self._module, self._plan = module, plan
        self._literal = module.source.literal
        self._is_notebook = module.source.is_notebook
        self._paths = PathWriter(module.source, {item.folder.option for item in plan.inputs})
        self._halves = ((DATA_URL, plan.inputs), (TRAIN_URL, [*plan.outputs, *plan.checkpoints]))
        urls = {transfer.request.url for transfer in plan.transfers}
        has_patterns = any(transfer.folder.is_pattern for transfer in plan.outputs)
        features = {
            "job": JOB in urls,
            "optional": urls == {JOB},
            "notebook": self._is_notebook,
            "inputs": plan.inputs,
            "checkpoints": plan.checkpoints,
            "outputs": plan.outputs,
            "files": plan.inputs and (JOB in urls or any(_may_be_file(item.request.url) for item in plan.inputs)),
            "patterns": has_patterns,
            "loose": any(item.folder.is_pattern or item.folder.is_shared for item in plan.checkpoints),
            "copy": JOB in urls or (has_patterns and not self._is_notebook),
            "logging": "logging.basicConfig" in plan.walk.called,
        }
        self._features = {feature for feature, is_needed in features.items() if is_needed}

    def body(self) -> Iterator[str]:
        plan = self._plan
        tables = {"inputs": plan.inputs, "checkpoints": plan.checkpoints, "outputs": plan.outputs}
        fetched = [name for name in ("inputs", "checkpoints") if tables[name]]
        if plan.checkpoints == plan.outputs and "loose" not in self._features:
            del tables["checkpoints"]
            fetched = [name.replace("checkpoints", "outputs") for name in fetched]
        settings = [*self._urls(), *self._arguments()]
        for name, transfers in tables.items():
            settings += self._table(name, transfers)
        if "job" in self._features or {"given", "words"} & _names_in(settings):
            yield from self._part(parts.GIVEN)
        yield from settings
        if not self._is_notebook and any(transfer.folder.option for transfer in plan.outputs):
            yield from self._part(parts.REFUSE_WIDE_OUTPUT)
        yield from self._part(parts.IMPORT_MOXING, every=" + ".join(name for name in tables if tables[name]))
        if not self._is_notebook:
            rank = 'os.getenv("RANK_ID", "0").split("-")[-1]'
            yield f"rank, pid = {rank}, os.getpid()" if plan.outputs else f"rank = {rank}"
        if "copy" in self._features:
            yield from self._part(parts.COPY)
        if fetched:
            yield from self._part(
                parts.FETCH if self._is_notebook else parts.FETCH_ONCE_A_HOST, fetched=" + ".join(fetched)
            )
        if plan.outputs:
            yield from self._part(parts.UPLOAD_AFTER_CELLS if self._is_notebook else parts.UPLOAD_AT_EXIT)

    def _part(self, template: str, **values: str) -> Iterator[str]:
        for line in template.splitlines():
            code, _, needs = line.partition("  #? ")
            if code.endswith("$download"):
                yield from (code.replace("$download", inner) for inner in self._part(parts.DOWNLOAD))
            elif all(map(self._is_met, needs.split())):
                yield Template(code).substitute(values) if "$" in code else code

    def _is_met(self, need: str) -> bool:
        if need.startswith("!"):
            return need.removeprefix("!") not in self._features
        return need in self._features

    # URLs and arguments

    def _urls(self) -> Iterator[str]:
        if "optional" in self._features:
            # Either argument shows that this is a job, even where the script has no use for it.
            asked = [option for option in (DATA_URL, TRAIN_URL) if option not in self._plan.walk.option_names]
            tests = [f'"{option}" not in words' for option in asked]
            yield f"if {' and '.join(tests)}:"
            yield "    return"
        for option, transfers in self._halves:
            traced = next((transfer.request for transfer in transfers if not transfer.request.local), None)
            if traced:
                yield f"{option[2:]} = {self._url(traced.url, option)}"

    def _url(self, url: str, option: str) -> str:
        return f'given.get("{option}")' if url == JOB else self._literal(url)

    def _arguments(self) -> Iterator[str]:
        walk = self._plan.walk
        if self._is_notebook:
            return
        if walk.reads_arguments or not walk.is_complete or self._module.imported_packages & _ARGUMENT_READERS:
            added = [f'"{option}"' for option in JOB_OPTIONS if option not in walk.option_names]
            yield from self._part(parts.HIDE_JOB_OPTIONS, added=f"[{', '.join(added)}]")
        unset: dict[OptionText, tuple[str, Transfer]] = {}
        for url_option, transfers in self._halves:
            for transfer in transfers:
                if (option := transfer.folder.option) and not option.default:
                    unset.setdefault(option, (url_option, transfer))
        for option, (url_option, transfer) in unset.items():
            if value := self._paths.supplied(option):
                tests = [f"{self._literal(name)} not in words" for name in option.names]
                if transfer.request.url == JOB:
                    tests.insert(0, url_option[2:])
                yield f"if {' and '.join(tests)}:  # it has no default"
                yield f"    sys.argv += [{self._literal(option.names[0])}, {self._literal(value)}]"

    # Folders

    def _table(self, name: str, transfers: list[Transfer]) -> list[str]:
        option = DATA_URL if name == "inputs" else TRAIN_URL
        rows = []
        for folder, request, _, subfolder in transfers:
            url = self._url(request.url, option) if request.local else option[2:]
            if subfolder:
                url = f"os.path.join({url}, {self._literal(subfolder)})"
            if folder.is_pattern and name == "checkpoints":
                folder = Folder(strings.parent(folder.parts).parts or (".",))
            path = self._paths.code(folder.parts)
            # The script may change its working folder, and an option may be an OBS URL that is not ours to write to.
            is_late = name == "outputs" or folder.option is not None
            rows.append(f"(os.path.abspath({path}), {url})" if is_late else f"({path}, {url})")
        jobs = [transfer.request.url == JOB for transfer in transfers]
        given = f'given.get("{option}")' if any(item.request.local for item in transfers) else option[2:]
        ending = f" if {given} else []" if all(jobs) else ""
        one_line = f"{name} = [{', '.join(rows)}]{ending}"
        if len(one_line) <= _WIDTH:
            return [one_line] if rows else []
        return [f"{name} = [", *(f"    {row}," for row in rows), f"]{ending}"]
