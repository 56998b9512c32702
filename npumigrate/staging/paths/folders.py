"""From a path that is known in part to the folder that can be named before the script starts."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple

from npumigrate.staging.paths import strings
from npumigrate.staging.paths.accesses import Access, Role, Shape
from npumigrate.staging.paths.values import Mark, Option, Part, Parts, text

# Folders that hold much else: the working folder and those above it, home folders and the system's.
_SHARED = re.compile(
    r"\.|~|\.\.(/\.\.)*|(\w:)?/*|/+(tmp|cache|home|root|mnt|media|opt|var|var/tmp|usr|Users)"
    r"|(\w:)?/+(home|Users)/[^/]+|/home/ma-user/work"
)
_GLOBS = frozenset(("glob", "iglob", "rglob", "Glob", "list_files", "match_filenames_once", "Dataset"))
_FOLDER_NAME = re.compile(r"(dir|directory|folder|root)$", re.IGNORECASE)
_CHECKPOINT_FILES = ("*.index", "*.meta", "*.data-*")


class Folder(NamedTuple):
    """With `is_pattern`, the last name is a wildcard pattern for files in a folder that holds much else."""

    parts: Parts
    is_pattern: bool = False

    @property
    def usual(self) -> str:
        """The path when no option is given."""
        return posixpath.normpath(_spelled(self.parts))

    @property
    def option(self) -> Option | None:
        return next((part for part in self.parts if isinstance(part, Option)), None)

    @property
    def is_shared(self) -> bool:
        return is_shared(self.usual)

    @property
    def is_unset(self) -> bool:
        """Whether it comes from an option that has no default."""
        return any(isinstance(part, Option) and not part.default for part in self.parts)

    def holds(self, other: Folder) -> bool:
        return (other.usual + "/").startswith(self.usual + "/")


def is_shared(path: str) -> bool:
    return bool(_SHARED.fullmatch(posixpath.normpath(path.replace("\\", "/"))))


def _spelled(parts: Parts) -> str:
    words = []
    for part in parts:
        if isinstance(part, Option):
            word = _spelled(part.default) if part.default else f"<{part.names[0]}>"
            words.append((posixpath.dirname(word) or ".") if part.is_parent and part.default else word)
        else:
            words.append(part if isinstance(part, str) else part.value)
    return "".join(words)


def spelled(access: Access) -> str:
    return _spelled(access.path)


def has_windows_separator(access: Access) -> bool:
    """Whether Linux would take the folder for a part of the file's name."""
    return access.shape is not Shape.FOLDER and "\\" in spelled(access).rpartition("/")[2]


def folder_of(access: Access, below: Collection[Option] = ()) -> Folder | None:
    """None if the path cannot be told. The options in `below` name a whole project, so a subfolder is taken."""
    parts = _with_holes(access, access.path)
    start = next((at for at, part in enumerate(parts) if isinstance(part, Option) or part is Mark.HOLE), len(parts))
    before = _spelled(parts[:start])
    if start < len(parts) and _begins_the_folder(before, first := parts[start]):
        if isinstance(first, Option):
            is_redundant = posixpath.normpath(before) == "." and Mark.HERE not in parts
            folder = _from_option(() if is_redundant else parts[:start], first, parts[start + 1 :], access.shape)
            if folder and not folder.is_pattern and (folder.is_shared or folder.option in below):
                return _deeper(folder, parts[start + 1 :], access.shape)
            return folder
        if not before:
            return None
    if Mark.ROOT in parts[:start] and access.role in (Role.DATASET, Role.READ):
        root = parts[: parts.index(Mark.ROOT)]
        is_whole_name = _spelled(root).endswith("/") or _spelled(parts[len(root) :]).startswith("/")
        if is_whole_name and not Folder(root).is_shared:
            return _tidied(root)
    known = text(*(part for part in parts[:start] if part is not Mark.ROOT)).parts
    if start == len(parts) and access.shape is Shape.FOLDER:
        return _tidied(known)
    folder = _tidied(strings.parent(known).parts)
    # In "./" + name + "/train.txt", the folder is the part that is not known.
    return None if folder.is_shared and "/" in _spelled(parts[start:]) else folder


def _begins_the_folder(before: str, part: Part) -> bool:
    """False where the text before it is the folder already, as in "datasets/" + name."""
    if not before.endswith("/"):
        return not before
    is_path = isinstance(part, Option) and bool(re.search(r"dir|path|folder|file", part.names[0]))
    return is_shared(before) or (is_path and "data" not in before.rstrip("/").rpartition("/")[2].lower())


def _with_holes(access: Access, parts: Parts) -> Parts:
    """Wildcards, and Keras's {epoch}, are holes too."""
    wildcard = r"\*|\{.*?\}" if access.title == "ModelCheckpoint" else r"[*?\[]" if access.title in _GLOBS else r"\*"
    found: list[Part] = []
    for part in parts:
        if isinstance(part, str):
            pieces = re.split(wildcard, part.replace("\\", "/") if has_windows_separator(access) else part)
            found += [item for piece in pieces for item in (Mark.HOLE, piece)][1:]
        elif isinstance(part, Option) and part.default:
            found.append(part._replace(default=_with_holes(access, part.default)))
        else:
            found.append(Mark.HOLE if part is Mark.ARGUMENT else part)
    return text(*found).parts


def _tidied(parts: Parts) -> Folder:
    parts = text(*(part for part in parts if part is not Mark.ROOT)).parts
    if all(isinstance(part, str) for part in parts):
        path = _spelled(parts)
        return Folder((path.rstrip("/") or path[:1] or "." if ".." in path else posixpath.normpath(path),))
    last = parts[-1]
    return Folder(text(*parts[:-1], last.rstrip("/") if isinstance(last, str) else last).parts)


def _from_option(before: Parts, option: Option, rest: Parts, shape: Shape) -> Folder | None:
    """What the user means by the option is the folder, whatever subfolders the script uses."""
    default = text(*(part for part in option.default or () if part is not Mark.ROOT)).parts
    rest = text(*(part for part in rest if part is not Mark.ROOT)).parts
    if Mark.HOLE in default:
        fixed = default[: default.index(Mark.HOLE)]
        if not fixed:
            return None
        default = text(*strings.parent(fixed).parts or (".",), "/").parts
    option = option._replace(default=default or None)
    tail = rest[0] if rest and isinstance(rest[0], str) else ""
    is_open = len(rest) > bool(tail)
    is_folder = _spelled(default).endswith("/") or (not default and bool(_FOLDER_NAME.search(option.names[0])))
    if option.is_parent or (rest and is_folder) or tail.startswith("/"):
        if is_open and not tail and not default and shape is Shape.FOLDER:
            return Folder((*before, option, "*"), is_pattern=True)
        return Folder((*before, option))
    if "/" in tail or (shape is Shape.FOLDER and not is_open):
        return _tidied((*before, option, tail.partition("/")[0]))
    names_a_folder = shape is Shape.FOLDER or any(isinstance(part, str) and "/" in part for part in rest)
    if names_a_folder and _spelled(strings.parent(default).parts) in ("", "."):
        return Folder(text(*before, option, tail + "*").parts, is_pattern=True)
    return Folder((*before, option._replace(is_parent=True)))


def _deeper(folder: Folder, rest: Parts, shape: Shape) -> Folder | None:
    """With the subfolders that the script joins to an option."""
    rest = text(*(part for part in rest if part is not Mark.ROOT)).parts
    tail = rest[0] if rest and isinstance(rest[0], str) else ""
    known = tail if shape is Shape.FOLDER and len(rest) == 1 else tail.rpartition("/")[0]
    if not isinstance(folder.parts[-1], Option):
        return folder
    if known.strip("/"):
        return _tidied((*folder.parts, "/" + known.lstrip("/")))
    if tail == "/" and len(rest) > 1 and isinstance(rest[1], Option) and rest[1].default:
        return _from_option((*folder.parts, "/"), rest[1], rest[2:], shape)
    if len(rest) > 1 and (shape is Shape.FOLDER or "/" in _spelled(rest[1:])):
        return Folder((*folder.parts, tail + "*"), is_pattern=True) if tail.strip("/") else None
    return folder


def patterns_of(access: Access) -> list[Folder]:
    """For an output in a shared folder: patterns that match its files alone. Empty if there are none."""
    parts = _with_holes(access, access.path)
    first = parts[0] if parts else ""
    if isinstance(first, Option) and first.default and Mark.HOLE in first.default:
        parts = text(*first.default, *parts[1:]).parts
    start: Parts = parts[:1] if parts and not isinstance(parts[0], str) and parts[0] is not Mark.HOLE else ()
    rest = "".join(_as_pattern(part) for part in parts[len(start) :])
    fixed, star, after = rest.partition("*")
    pattern = re.sub(r"\*+", "*", fixed + star + after.partition("/")[0])
    whole = _spelled((*start, pattern))
    name = whole.rpartition("/")[2]
    if not name.strip("*.") or whole.startswith("*") or "<--" in whole or is_shared(whole):
        return []
    if access.shape is Shape.PREFIX and "/" not in after:
        stem = text(*start, pattern.rstrip("*").removeprefix("" if start else "./")).parts
        state = strings.join([strings.parent(stem).parts, ("checkpoint",)]).parts
        return [Folder(text(*stem, ending).parts, True) for ending in _CHECKPOINT_FILES] + [Folder(state, True)]
    return [Folder(text(*start, pattern.removeprefix("" if start else "./")).parts, True)]


def _as_pattern(part: Part) -> str:
    return part.replace("[", "[[]") if isinstance(part, str) else "" if part is Mark.ROOT else "*"


def common_parent(folders: list[Folder]) -> Folder | None:
    """The folder that holds all of these, unless it is a shared one."""
    outermost = min(folders, key=lambda folder: (len(folder.usual), folder.option is None))
    if all(outermost.usual == folder.usual or outermost.holds(folder) for folder in folders):
        return outermost
    names = zip(*(folder.usual.split("/") for folder in folders), strict=False)
    shared: list[str] = []
    for level in names:
        if len(set(level)) > 1:
            break
        shared.append(level[0])
    path = "/".join(shared)
    if is_shared(path) or "<--" in path:
        return None
    first = outermost.parts[0]
    anchor = first.default[0] if isinstance(first, Option) and first.default else first
    if anchor is Mark.HERE:
        return Folder((Mark.HERE, "/" + path))
    return Folder((Mark.HOME, path[1:])) if path.startswith("~/") else Folder((path,))
