"""From a path that is known in part to the folder that can be named before the script starts."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple

from npumigrate.staging.paths import strings
from npumigrate.staging.paths.accesses import Access, Role, Shape
from npumigrate.staging.paths.values import Mark, OptionText, Part, Parts, text
from npumigrate.staging.shared_folders import is_shared

_GLOBS = frozenset(("glob", "iglob", "rglob", "Glob", "list_files", "match_filenames_once", "Dataset"))
_FOLDER_NAME = re.compile(r"(dir|directory|folder|root)$", re.IGNORECASE)


class Folder(NamedTuple):
    """With `is_pattern`, the last name is a wildcard pattern for files in a folder that holds much else."""

    parts: Parts
    is_pattern: bool = False

    @property
    def usual(self) -> str:
        """The path when no option is given."""
        return posixpath.normpath(_spelled(self.parts))

    @property
    def option(self) -> OptionText | None:
        return next((part for part in self.parts if isinstance(part, OptionText)), None)

    @property
    def is_shared(self) -> bool:
        return is_shared(self.usual)

    @property
    def is_unset(self) -> bool:
        """Whether it comes from an option that has no default."""
        return any(isinstance(part, OptionText) and not part.default for part in self.parts)

    @property
    def is_below_start(self) -> bool:
        """Whether every run has it in the folder that the script starts in."""
        is_fixed = all(isinstance(part, str) for part in self.parts)
        return is_fixed and not re.match(r"[/~]|\w:|\.\.(/|$)", self.usual)

    @property
    def starts_at_script(self) -> bool:
        """Whether it is built from `__file__`, and so does not depend on the working folder."""
        first = self.parts[0] if self.parts else None
        if isinstance(first, OptionText) and first.default:
            first = first.default[0]
        return first is Mark.HERE

    def holds(self, other: Folder) -> bool:
        return (other.usual + "/").startswith(self.usual + "/")


WORKING_FOLDER = Folder((".",))


def _spelled(parts: Parts) -> str:
    """Returns a path with each option's default in place, `<--name>` where it has none, and `*` for a hole."""
    return "".join([part if isinstance(part, str) else _spelled_part(part) for part in parts])


def _spelled_part(part: Mark | OptionText) -> str:
    if isinstance(part, Mark):
        return part.value
    if not part.default:
        return f"<{part.names[0]}>"
    if part.is_parent:
        return posixpath.dirname(_spelled(part.default)) or "."
    return _spelled(part.default)


def _without_root_mark(parts: Parts) -> Parts:
    return text(*(part for part in parts if part is not Mark.ROOT)).parts


def _leading_text(parts: Parts) -> str:
    return parts[0] if parts and isinstance(parts[0], str) else ""


def spelled(access: Access) -> str:
    return _spelled(access.path)


def has_windows_separator(access: Access) -> bool:
    """Whether Linux would take the folder for a part of the file's name."""
    return access.shape is not Shape.FOLDER and "\\" in spelled(access).rpartition("/")[2]


def folder_of(access: Access, below: Collection[OptionText] = ()) -> Folder | None:
    """Returns None if the folder is not known. The options in `below` name a whole project, so a subfolder is taken."""
    parts = _with_holes(access, access.path)
    start = _length_of_fixed_start(parts)
    fixed, rest = parts[:start], parts[start:]
    before = _spelled(fixed)
    if rest and _begins_the_folder(before, rest[0]):
        if isinstance(rest[0], OptionText):
            is_redundant = posixpath.normpath(before) == "." and Mark.HERE not in parts  # as in "./" + args.out
            folder = _from_option(() if is_redundant else fixed, rest[0], rest[1:], access.shape)
            if folder and not folder.is_pattern and (folder.is_shared or folder.option in below):
                return _deeper(folder, rest[1:], access.shape)
            return folder
        if not before:
            return None
    if Mark.ROOT in fixed and access.role in (Role.DATASET, Role.READ):
        root = parts[: parts.index(Mark.ROOT)]
        is_whole_name = _spelled(root).endswith("/") or _spelled(parts[len(root) :]).startswith("/")
        if is_whole_name and not Folder(root).is_shared:
            return _tidied(root)
    if not rest and access.shape is Shape.FOLDER:
        return _tidied(fixed)
    folder = _tidied(strings.parent(_without_root_mark(fixed)).parts)
    # In "./" + name + "/train.txt", the folder is the part that is not known.
    return None if folder.is_shared and "/" in _spelled(rest) else folder


def _length_of_fixed_start(parts: Parts) -> int:
    for index, part in enumerate(parts):
        if isinstance(part, OptionText) or part is Mark.HOLE:
            return index
    return len(parts)


def _begins_the_folder(before: str, part: Part) -> bool:
    """Returns False where the text before it is the folder already, as in "datasets/" + name."""
    if not before.endswith("/"):
        return not before
    is_path = isinstance(part, OptionText) and bool(re.search(r"dir|path|folder|file", part.names[0]))
    return is_shared(before) or (is_path and "data" not in before.rstrip("/").rpartition("/")[2].lower())


def _with_holes(access: Access, parts: Parts) -> Parts:
    """Returns a path with a hole for each wildcard, and for Keras's `{epoch}`."""
    if access.title == "ModelCheckpoint":
        wildcard = r"\*|\{.*?\}"
    elif access.title in _GLOBS:
        wildcard = r"[*?\[]"
    else:
        wildcard = r"\*"
    found: list[Part] = []
    for part in parts:
        if isinstance(part, str):
            if "\\" in part and has_windows_separator(access):
                part = part.replace("\\", "/")
            first, *others = re.split(wildcard, part)
            found.append(first)
            for piece in others:
                found += [Mark.HOLE, piece]
        elif isinstance(part, OptionText) and part.default:
            found.append(part._replace(default=_with_holes(access, part.default)))
        else:
            found.append(Mark.HOLE if part is Mark.ARGUMENT else part)
    return text(*found).parts


def _tidied(parts: Parts) -> Folder:
    parts = _without_root_mark(parts)
    if all(isinstance(part, str) for part in parts):
        path = _spelled(parts)
        # normpath would drop "link/..", which is not the same folder.
        return Folder((path.rstrip("/") if ".." in path else posixpath.normpath(path),))
    last = parts[-1]
    return Folder(text(*parts[:-1], last.rstrip("/") if isinstance(last, str) else last).parts)


def _from_option(before: Parts, option: OptionText, rest: Parts, shape: Shape) -> Folder | None:
    """Returns the folder that an option names, whatever the script joins to it: `args.out` for `args.out + "/a/b"`."""
    default = _without_root_mark(option.default or ())
    rest = _without_root_mark(rest)
    if Mark.HOLE in default:
        fixed = default[: default.index(Mark.HOLE)]
        if not fixed:
            return None
        default = text(*(strings.parent(fixed).parts or (".",)), "/").parts
    option = option._replace(default=default or None)
    tail = _leading_text(rest)
    has_unknown_end = not all(isinstance(part, str) for part in rest)
    is_folder = _spelled(default).endswith("/") if default else bool(_FOLDER_NAME.search(option.names[0]))
    if option.is_parent or (rest and is_folder) or tail.startswith("/"):
        if has_unknown_end and not tail and not default and shape is Shape.FOLDER:
            return Folder((*before, option, "*"), is_pattern=True)
        return Folder((*before, option))
    if "/" in tail or (shape is Shape.FOLDER and not has_unknown_end):
        return _tidied((*before, option, tail.partition("/")[0]))
    names_a_folder = shape is Shape.FOLDER or any(isinstance(part, str) and "/" in part for part in rest)
    if names_a_folder and _spelled(strings.parent(default).parts) in ("", "."):
        return Folder(text(*before, option, tail + "*").parts, is_pattern=True)
    return Folder((*before, option._replace(is_parent=True)))


def _deeper(folder: Folder, rest: Parts, shape: Shape) -> Folder | None:
    """Returns an option's folder with the subfolders that the script joins to it."""
    if not isinstance(folder.parts[-1], OptionText):
        return folder
    rest = _without_root_mark(rest)
    tail = _leading_text(rest)
    known = tail if shape is Shape.FOLDER and len(rest) == 1 else tail.rpartition("/")[0]
    if known.strip("/"):
        return _tidied((*folder.parts, "/" + known.lstrip("/")))
    if tail == "/" and len(rest) > 1 and isinstance(rest[1], OptionText) and rest[1].default:
        return _from_option((*folder.parts, "/"), rest[1], rest[2:], shape)
    if len(rest) > 1 and (shape is Shape.FOLDER or "/" in _spelled(rest[1:])):
        return Folder((*folder.parts, tail + "*"), is_pattern=True) if tail.strip("/") else None
    return folder


def pattern_of(access: Access) -> Folder | None:
    """Returns a pattern for the files of an output in a shared folder, such as `/tmp/model.ckpt*`."""
    parts = _with_holes(access, access.path)
    if parts and isinstance(parts[0], OptionText) and parts[0].default and Mark.HOLE in parts[0].default:
        parts = text(*parts[0].default, *parts[1:]).parts
    # An option, the script's folder or the home folder stays as it is, and the rest becomes the pattern.
    start: Parts = ()
    if parts and not isinstance(parts[0], str) and parts[0] is not Mark.HOLE:
        start, parts = parts[:1], parts[1:]
    fixed, star, after = "".join(map(_as_pattern, parts)).partition("*")
    pattern = re.sub(r"\*+", "*", fixed + star + after.partition("/")[0])
    whole = _spelled((*start, pattern))
    name = whole.rpartition("/")[2]
    if access.shape is Shape.PREFIX and star and "/" not in after:
        pattern = pattern.rstrip("*") + "*"
    if not name.strip("*.") or whole.startswith("*") or "<--" in whole or is_shared(whole):
        return None
    return Folder(text(*start, pattern if star else pattern + "*").parts, is_pattern=True)


def _as_pattern(part: Part) -> str:
    if isinstance(part, str):
        return part.replace("[", "[[]")
    return "" if part is Mark.ROOT else "*"


def common_parent(folders: list[Folder]) -> Folder | None:
    """Returns the folder that holds all of these, unless it is a shared one."""
    outermost = min(folders, key=lambda folder: (len(folder.usual), folder.option is None))
    if all(outermost.holds(folder) for folder in folders):
        return outermost
    shared: list[str] = []
    for level in zip(*(folder.usual.split("/") for folder in folders), strict=False):
        if len(set(level)) > 1:
            break
        shared.append(level[0])
    path = "/".join(shared)
    if is_shared(path) or "<--" in path:
        return None
    first = outermost.parts[0]
    anchor = first.default[0] if isinstance(first, OptionText) and first.default else first
    if anchor is Mark.HERE:
        return Folder((Mark.HERE, "/" + path))
    if path.startswith("~/"):
        return Folder((Mark.HOME, path.removeprefix("~")))
    return Folder((path,))
