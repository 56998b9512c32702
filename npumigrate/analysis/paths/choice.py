"""Picks the data folder and the output folders among all that a script reads and writes."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection
from typing import NamedTuple

from npumigrate.analysis.paths.accesses import Access, Role
from npumigrate.analysis.paths.folders import Folder, common_parent, folder_of, patterns_of, spelled
from npumigrate.analysis.paths.trace import Trace
from npumigrate.analysis.paths.values import Mark

_DATA = re.compile(r"data|corpus|input|record", re.IGNORECASE)
_SPLIT = re.compile(r"train|test|val(?!ue)|eval|(?<![a-z])dev(?![a-z])", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"vocab|conf|cfg|param|setting|glove|embed|word2vec|pre_?-?train|weight|vgg|model|ckpt|checkpoint|anchor|class|"
    r"stop_?word|font|log|result|output|\.(ya?ml|ini|py|md|ttf|pb|pbtxt|names)$",
    re.IGNORECASE,
)
_NOT_FILES = re.compile(r"/(proc|sys|dev|etc)/|.*://")
_SAVES = (Role.SAVE, Role.RESUME)
_SIDE_FILE, _PLAIN_FILE, _KERAS_CACHE, _LOADED, _NAMED_SPLIT, _NAMED_DATA = range(6)


class Pick(NamedTuple):
    folders: tuple[Folder, ...]  # several only if they are patterns
    access: Access

    @property
    def folder(self) -> Folder:
        return self.folders[0]


class Choice(NamedTuple):
    picked: Pick | None = None
    others: tuple[Pick, ...] = ()  # with nothing picked, the candidates
    unclear: Access | None = None  # why nothing was picked, if there is something to pick


def _accesses(trace: Trace, roles: Collection[Role]) -> list[Access]:
    return [item for item in trace.accesses if item.role in roles and not _NOT_FILES.match(spelled(item))]


def _outermost(picks: list[Pick]) -> list[Pick]:
    """One for each place, in the order of the first use of anything there."""
    by_place: dict[str, Pick] = {}
    for pick in picks:
        known = by_place.setdefault(pick.folder.usual, pick)
        if pick.folder.option and not known.folder.option:
            by_place[pick.folder.usual] = pick
    found: dict[str, Pick] = {}
    for place, pick in by_place.items():
        names = place.split("/")
        above = ("/".join(names[:count]) for count in range(1, len(names) + 1))
        outer = next((by_place[path] for path in above if path in by_place), pick)
        found.setdefault(outer.folder.usual, outer)
    return list(found.values())


# Data


def choose_data(trace: Trace, output: Choice) -> Choice:
    reads = _accesses(trace, (Role.DATASET, Role.READ, Role.CACHE))
    written = {item.path for item in _accesses(trace, (Role.WRITE,))}
    checkpoints = output.picked.folder if output.picked and output.picked.access.role in _SAVES else None
    ranked: list[tuple[int, Pick]] = []
    unclear: list[Access] = []
    for access in reads:
        folder = folder_of(access)
        if folder is None or folder.is_pattern or folder.usual == "/":
            unclear += [access] * (not _NOT_DATA.search(spelled(access).rpartition("/")[2]))
        elif not (checkpoints and checkpoints.holds(folder)) or _rank(access, folder) == _NAMED_DATA:
            rank = _rank(access, folder)
            ranked.append((min(rank, _PLAIN_FILE) if access.path in written else rank, Pick((folder,), access)))
    best = max((rank for rank, _ in ranked), default=_SIDE_FILE)
    doubt = min(unclear, key=lambda access: access.role is not Role.DATASET, default=None)
    if best == _SIDE_FILE or (best == _PLAIN_FILE and doubt):
        return Choice(unclear=doubt)
    leaders = [pick for rank, pick in ranked if rank == best]
    given = [pick for pick in leaders if not pick.folder.usual.startswith("<")]
    leaders = given or [pick for pick in leaders if "train" in pick.folder.usual][:1] or leaders
    root = common_parent([pick.folder for pick in leaders])
    if root is None:
        return Choice(None, tuple(_outermost(leaders)), leaders[0].access)
    for rank, pick in ranked:
        root = _widened(root, pick.folder, rank)
    rest = [pick for rank, pick in ranked if rank > _SIDE_FILE and pick.access.path not in written]
    others = [pick for pick in _outermost(rest) if not root.holds(pick.folder) and not pick.folder.is_shared]
    return Choice(Pick((root,), leaders[0].access), tuple(others))


def _rank(access: Access, folder: Folder) -> int:
    if access.role is Role.CACHE or folder.usual.startswith("~/.keras"):
        return _KERAS_CACHE
    option = folder.option.names[0] if folder.option else ""
    place = " ".join([option, *folder.usual.split("/")[-3:]])
    name = f"{option} {spelled(access).rstrip('/').rpartition('/')[2]}"
    is_side_file = _NOT_DATA.search(name) or (
        _NOT_DATA.search(folder.usual.rpartition("/")[2]) and not _DATA.search(option)
    )
    if access.title == "read_data_sets":
        return _NAMED_DATA
    if is_side_file and not (access.role is Role.DATASET and _DATA.search(place)):
        return _SIDE_FILE
    if _DATA.search(place) or (Mark.ROOT in access.path and not folder.is_shared):
        return _NAMED_DATA
    if _SPLIT.search(place):
        return _NAMED_SPLIT
    return _LOADED if access.role is Role.DATASET or _DATA.search(name) or _SPLIT.search(name) else _PLAIN_FILE


def _widened(root: Folder, other: Folder, rank: int) -> Folder:
    """data/train and data/labels are one dataset."""
    outer = None if root.option or root.holds(other) else common_parent([root, other])
    if outer is None or outer.is_shared:
        return root
    is_next_door = rank > _SIDE_FILE and outer.usual == posixpath.dirname(root.usual)
    return outer if is_next_door or _DATA.search(posixpath.basename(outer.usual)) else root


# Output


def choose_output(trace: Trace, trains: bool) -> Choice:
    """The checkpoints come first, then the summaries, then whatever else a training script writes."""
    saves, logs = _accesses(trace, _SAVES), _accesses(trace, (Role.LOG,))
    read = {item.path for item in _accesses(trace, (Role.DATASET, Role.READ))}
    writes = [item for item in _accesses(trace, (Role.WRITE,)) if trains and item.path not in read]
    picks = [pick for access in (*saves, *logs, *writes) if (pick := _output(access))]
    first_class = saves or logs or writes
    # An option with no default may be the first of two ways to name the folder.
    leaders = sorted((pick for pick in picks if pick.access in first_class), key=lambda pick: "<-" in pick.folder.usual)
    if not leaders:
        return Choice(unclear=next(iter(saves or logs), None))
    places = _outermost([leaders[0], *(pick for pick in picks if _may_follow(pick, leaders[0]))])
    return Choice(places[0]._replace(access=leaders[0].access), tuple(places[1:]))


def _output(access: Access) -> Pick | None:
    folder = folder_of(access)
    if folder and not folder.is_shared:
        return Pick((folder,), access)
    patterns = patterns_of(access) if access.role is not Role.WRITE else []
    return Pick(tuple(patterns), access) if patterns else None


def _may_follow(pick: Pick, leader: Pick) -> bool:
    """Loose files do not take the data, or a whole project, along with them."""
    if "<-" in pick.folder.usual:
        return False
    if pick.access.role is not Role.WRITE:
        return True
    is_above = pick.folder.holds(leader.folder) and not pick.folder.option and pick.folder.usual.startswith("/")
    return not is_above and not _DATA.search(pick.folder.usual)


def choose_checkpoint(trace: Trace) -> Pick | None:
    """Where a script that saves nothing restores from."""
    for access in _accesses(trace, (Role.RESTORE,)):
        folder = folder_of(access)
        if folder and not folder.is_pattern and "<-" not in folder.usual:
            return Pick((folder,), access)
    return None


def restores_from(trace: Trace, output: Folder) -> bool:
    """Whether the script may look for checkpoints in a folder."""
    place = output.usual.rpartition("/")[0] or "." if output.is_pattern else output.usual
    for access in _accesses(trace, (Role.RESTORE, Role.RESUME)):
        folder = folder_of(access)
        if folder is None or "<-" in folder.usual or Folder((place,)).holds(folder) or folder.holds(output):
            return True
    return False
