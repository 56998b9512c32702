"""Picks the data folder and the checkpoint folder among all that a script reads and writes."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection
from enum import IntEnum, auto
from typing import NamedTuple

from npumigrate.staging.paths.accesses import Access, Role, Shape
from npumigrate.staging.paths.folders import WORKING_FOLDER, Folder, common_parent, folder_of, pattern_of, spelled
from npumigrate.staging.paths.result import WalkResult
from npumigrate.staging.paths.values import Mark, OptionText

_DATA = re.compile(r"data|corp(us|ora)|input|record", re.IGNORECASE)
_DATA_OPTION = re.compile(r"--(?!.*url).*(data\w*[_-](dir|path|file|root|folder)|lmdb|tfrecord)", re.IGNORECASE)
_SPLIT = re.compile(r"train|test|val(?!ue)|eval|(?<![a-z])dev(?![a-z])", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"vocab|conf|cfg|param|setting|glove|embed|word2vec|pre_?-?train|weight|vgg|model|ckpt|checkpoint|anchor|class|"
    r"stop_?word|font|log|result|output|\.(ya?ml|ini|py|md|ttf|pb|pbtxt|names)$",
    re.IGNORECASE,
)
_SETTINGS = re.compile(r"conf|cfg|param|setting|\.(ya?ml|ini|py|md)$", re.IGNORECASE)
_MEDIA = re.compile(r"\.(jpe?g|png|bmp|gif|wav|mp[34]|avi)$", re.IGNORECASE)
_NOT_FILES = re.compile(r"/(proc|sys|dev|etc)/|.*://")
_SAVES = (Role.SAVE, Role.RESUME)
# These start a new model from another's weights.
_WARM_STARTS = ("init_from_checkpoint", "assign_from_checkpoint_fn", "warm_start", "WarmStartSettings")


class _Score(IntEnum):
    """How much a read looks like the dataset, lowest first."""

    SIDE_FILE = auto()  # open("vocab.txt")
    PLAIN_FILE = auto()  # open("news/a.txt")
    KERAS_CACHE = auto()  # mnist.load_data()
    LOADED = auto()  # pd.read_csv("news/a.csv")
    NAMED_SPLIT = auto()  # open("train/a.txt")
    NAMED_DATA = auto()  # open("data/a.txt")
    OPTION_FOR_DATA = auto()  # os.listdir(args.data_dir)


class Pick(NamedTuple):
    folder: Folder
    access: Access


class Choice(NamedTuple):
    picked: Pick | None = None
    others: tuple[Pick, ...] = ()  # with nothing picked, the candidates
    unclear: Access | None = None  # why nothing was picked, if there is something to pick
    untraced_option: str | None = None  # it seems to name data, but was not seen to reach a read


def _accesses(walk: WalkResult, roles: Collection[Role]) -> list[Access]:
    return [item for item in walk.accesses if item.role in roles and not _NOT_FILES.match(spelled(item))]


def _outermost(picks: list[Pick]) -> list[Pick]:
    """Returns the picks that are not inside another, in the order in which each folder is first used."""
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


def only_restores(walk: WalkResult) -> bool:
    return bool(_restores(walk)) and not _accesses(walk, _SAVES)


def _restores(walk: WalkResult) -> list[Access]:
    return [access for access in _accesses(walk, (Role.RESTORE,)) if access.title not in _WARM_STARTS]


def choose(walk: WalkResult, trains: bool) -> tuple[Choice, Choice]:
    """Returns the choice of the data folder, and that of the checkpoint folder."""
    output = _choose_output(walk, ())
    learns = trains and not only_restores(walk)
    if output.picked and (option := output.picked.folder.option):
        # One option may name the folder that holds both.
        inner = _choose_output(walk, (option,))
        data = _choose_data(walk, learns, inner, (option,))
        if inner.picked and inner != output and data.picked and output.picked.folder.holds(data.picked.folder):
            return data, inner
    return _choose_data(walk, learns, output, ()), output


# Data


class _Read(NamedTuple):
    score: _Score
    pick: Pick


def _choose_data(walk: WalkResult, trains: bool, output: Choice, below: Collection[OptionText]) -> Choice:
    reads, unclear = _scored_reads(walk, output, below)
    best = max((score for score, _ in reads), default=_Score.SIDE_FILE)
    leaders = [pick for score, pick in reads if score == best]
    doubt = min(unclear, key=lambda item: (Mark.ARGUMENT not in item.path, item.role is not Role.DATASET), default=None)
    if best == _Score.SIDE_FILE or (not trains and any(map(_is_one_sample, leaders))):
        options = (name for name in sorted(walk.option_names) if _DATA_OPTION.match(name))
        return Choice(unclear=doubt, untraced_option=next(options, None))
    if doubt and _outweighs(doubt, leaders, best):
        return Choice(unclear=doubt)
    given = [pick for pick in leaders if not pick.folder.is_unset]
    for_training = [pick for pick in leaders if "train" in pick.folder.usual]
    if given:
        leaders = given
    elif for_training:  # of --train_file and --test_file, neither with a default
        leaders = [for_training[0]]
    root = common_parent([pick.folder for pick in leaders])
    if root is None:
        return Choice(None, tuple(_outermost(leaders)), leaders[0].access)
    for score, pick in reads:
        root = _widened(root, pick.folder, score)
    written = {item.path for item in _accesses(walk, (Role.WRITE,))}
    rest = _outermost([pick for _, pick in reads if pick.access.path not in written and not _is_settings(pick.access)])
    others = [pick for pick in rest if not root.holds(pick.folder) and not pick.folder.is_shared]
    return Choice(Pick(root, leaders[0].access), tuple(others))


def _is_settings(read: Access) -> bool:
    return read.role is Role.READ and bool(_SETTINGS.search(spelled(read).rpartition("/")[2]))


def _scored_reads(walk: WalkResult, output: Choice, below: Collection[OptionText]) -> tuple[list[_Read], list[Access]]:
    """Returns the reads whose folder is known, and those whose folder is not."""
    written = {item.path for item in _accesses(walk, (Role.WRITE,))}
    checkpoints = output.picked.folder if output.picked else None
    reads: list[_Read] = []
    among_checkpoints: list[_Read] = []
    unclear: list[Access] = []
    for access in _accesses(walk, (Role.DATASET, Role.READ, Role.CACHE)):
        folder, name = folder_of(access, below), spelled(access).rpartition("/")[2]
        is_nameless = folder and folder.is_shared and "*" in name and not re.search(r"\w", name)
        if folder is None or folder.is_pattern or folder.usual == "/" or is_nameless:
            if not _NOT_DATA.search(name):
                unclear.append(access)
            continue
        score = _score(access, folder)
        if access.path in written:  # the script makes this file itself
            score = _Score.PLAIN_FILE if score > _Score.PLAIN_FILE else _Score.SIDE_FILE
        if score >= _Score.NAMED_DATA or not (checkpoints and not checkpoints.is_shared and checkpoints.holds(folder)):
            reads.append(_Read(score, Pick(folder, access)))
        elif score > _Score.PLAIN_FILE and (_DATA.search(name) or _SPLIT.search(name)):
            among_checkpoints.append(_Read(score, Pick(folder, access)))
    if unclear or any(read.score > _Score.SIDE_FILE for read in reads):
        return reads, unclear
    return among_checkpoints, unclear


def _is_one_sample(pick: Pick) -> bool:
    """Returns whether a script that predicts reads one input, as in `imread("cat.jpg")`, and not a dataset."""
    path = spelled(pick.access)
    if pick.access.role is not Role.READ or re.search("data|corp", path, re.IGNORECASE):
        return False
    return path.startswith("<") or pick.folder.is_shared or bool(_MEDIA.search(path))


def _outweighs(doubt: Access, leaders: list[Pick], score: _Score) -> bool:
    """Returns whether a read with an unknown path is more likely to be the dataset than the known reads are."""
    if score == _Score.OPTION_FOR_DATA:
        return False
    if score == _Score.PLAIN_FILE or Mark.ARGUMENT in doubt.path:
        return True
    if score == _Score.KERAS_CACHE:
        return doubt.role is Role.DATASET
    reads = [pick.access for pick in leaders]
    if any(read.role is not Role.READ or read.shape is Shape.FOLDER for read in reads):
        return False
    has_split = any(_SPLIT.search(spelled(read)) for read in reads)
    return leaders[0].folder.is_shared or (doubt.role is Role.DATASET and not has_split)


def _score(access: Access, folder: Folder) -> _Score:
    if access.role is Role.CACHE or folder.usual.startswith("~/.keras"):
        return _Score.KERAS_CACHE
    option = folder.option.names[0] if folder.option else ""
    *above, last = folder.usual.split("/")[-3:]
    place = " ".join([option, *above, last])
    name = f"{option} {spelled(access).rstrip('/').rpartition('/')[2]}"
    is_side_folder = _NOT_DATA.search(last) and not _DATA.search(" ".join([option, *above]))
    is_side_file = (
        _NOT_DATA.search(name)
        and not _SPLIT.match(name.strip())
        and not (access.role is Role.DATASET and _DATA.search(place))
    )
    if (is_side_folder or is_side_file) and access.title != "read_data_sets":
        is_beside_data = _DATA.search(place) and not is_side_folder and not _NOT_DATA.search(option)
        return _Score.PLAIN_FILE if is_beside_data else _Score.SIDE_FILE
    if _DATA.search(option) and folder.option and not folder.option.is_parent and not _SPLIT.search(option):
        return _Score.OPTION_FOR_DATA
    if _DATA.search(place) or access.title == "read_data_sets" or (Mark.ROOT in access.path and not folder.is_shared):
        return _Score.NAMED_DATA
    if _SPLIT.search(place):
        return _Score.NAMED_SPLIT
    if access.role is Role.DATASET or _DATA.search(name) or _SPLIT.search(name):
        return _Score.LOADED
    return _Score.PLAIN_FILE


def _widened(root: Folder, other: Folder, score: _Score) -> Folder:
    """Returns the folder above both where they are one dataset, as data/train and data/labels are, or else `root`."""
    if root.option or root.holds(other):
        return root
    outer = common_parent([root, other])
    if outer is None or outer.is_shared:
        return root
    is_next_door = score > _Score.SIDE_FILE and outer.usual == posixpath.dirname(root.usual)
    return outer if is_next_door or _DATA.search(posixpath.basename(outer.usual)) else root


# Output


def _choose_output(walk: WalkResult, below: Collection[OptionText]) -> Choice:
    saves = _accesses(walk, _SAVES)
    picks = [pick for access in saves if (pick := _output(access, below))]
    if not picks:
        return Choice(unclear=next(iter(saves), None))
    # An option with no default may be the first of two ways to name the folder.
    picks.sort(key=lambda pick: pick.folder.is_unset)
    # With summaries in "run" and checkpoints in "run/best", the URL holds the whole run.
    around = [pick for access in _accesses(walk, (Role.LOG, Role.WRITE)) if (pick := _output(access, below))]
    around = [pick for pick in around if _may_be_run_folder(pick)]
    return Choice(_overridden(_outermost([*picks, *around])[0]._replace(access=picks[0].access), picks))


def _may_be_run_folder(pick: Pick) -> bool:
    """One written file does not make the data folder, or a whole project, the output folder."""
    folder = pick.folder
    if folder.is_unset or folder.is_shared:
        return False
    is_project = folder.usual.startswith("/") and not folder.option
    return pick.access.role is Role.LOG or not (is_project or _DATA.search(folder.usual))


def _overridden(main: Pick, picks: list[Pick]) -> Pick:
    """One call may save to an option if that is given, and otherwise to the folder that was picked."""
    if main.folder.is_unset or main.folder.is_pattern:
        return main
    for pick in picks:
        option = pick.folder.option
        is_same_call = (pick.access.title, pick.access.at) == (main.access.title, main.access.at)
        if is_same_call and option and pick.folder.parts == (option,) and not (option.default or option.is_parent):
            # Where it also names a run below that folder, it is not a folder of its own.
            below = (spelled(other.access) for other in picks if main.folder.holds(other.folder))
            if any(f"<{option.names[0]}>" in path for path in below):
                continue
            return main._replace(folder=Folder((option._replace(default=main.folder.parts),)))
    return main


def _output(access: Access, below: Collection[OptionText]) -> Pick | None:
    folder = folder_of(access, below)
    if folder and not folder.is_shared:
        return Pick(folder, access)
    if folder == WORKING_FOLDER:
        return Pick(folder, access)
    pattern = pattern_of(access) if access.role is not Role.WRITE else None
    return Pick(pattern, access) if pattern else None


def outside_outputs(walk: WalkResult) -> list[Pick]:
    """Returns the written folders that lie outside the code folder, or that an option can move out of it."""
    found: dict[Folder, Pick] = {}
    for access in _accesses(walk, (*_SAVES, Role.LOG, Role.WRITE)):
        pick = _output(access, ())
        if pick and not pick.folder.is_below_start:
            found.setdefault(pick.folder, pick)
    return list(found.values())


def pretrained(walk: WalkResult) -> list[Pick]:
    """Returns the folders from which the script restores, and to which it does not save."""
    saved = [folder for access in _accesses(walk, _SAVES) if (folder := folder_of(access))]
    picks = []
    for access in _accesses(walk, (Role.RESTORE,)):
        folder = folder_of(access)
        if folder is None or folder.is_pattern or folder.is_shared or folder.usual.startswith("~/.keras"):
            continue
        is_saved = any(other.holds(folder) or folder.holds(other) for other in saved)
        # An option with no default more often names the run to resume.
        if not is_saved and (access.title in _WARM_STARTS or not folder.is_unset):
            picks.append(Pick(folder, access))
    return _outermost(picks)


def choose_checkpoint(walk: WalkResult) -> Pick | None:
    """Returns the folder that a script restores from, if it saves nothing itself."""
    found = ((folder_of(access), access) for access in _restores(walk))
    picks = [Pick(folder, access) for folder, access in found if folder and not (folder.is_pattern or folder.is_unset)]
    if not picks:
        return None
    # Models side by side, such as logdir/text and logdir/audio, were uploaded as one folder.
    parent = posixpath.dirname(picks[0].folder.usual)
    siblings = [pick.folder for pick in picks if posixpath.dirname(pick.folder.usual) == parent]
    shared = None if any(folder.option for folder in siblings) else common_parent(siblings)
    return picks[0]._replace(folder=shared) if shared else picks[0]


def resume_option(walk: WalkResult) -> str | None:
    """Returns the option, such as --init_from, without which a script that saves does not restore."""
    folders = {folder_of(access) for access in (*_restores(walk), *_accesses(walk, (Role.RESUME,)))}
    names = {folder.option.names[0] if folder and folder.option and folder.is_unset else None for folder in folders}
    saved = (folder_of(access) for access in _accesses(walk, _SAVES))
    saved_to = {folder.option.names[0] for folder in saved if folder and folder.option}
    return names.pop() if len(names) == 1 and not names & saved_to and not only_restores(walk) else None


def restores_from(walk: WalkResult, output: Folder) -> bool:
    """Whether the script may look for checkpoints in a folder."""
    place = output.usual
    if output.is_pattern:
        place = place.rpartition("/")[0] or "."
    for access in (*_restores(walk), *_accesses(walk, (Role.RESUME,))):
        folder = folder_of(access)
        if folder is None or folder.is_unset or Folder((place,)).holds(folder) or folder.holds(output):
            return True
        if place == "." and folder.is_below_start:
            return True
    return False
