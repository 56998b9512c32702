"""The library calls that read or write a path."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from npumigrate.staging.paths.values import CallValues, Foreign, Mark, Parts, Text, Values, literal_of, text


class Role(Enum):
    DATASET = auto()  # read by something that is made for data
    READ = auto()
    CACHE = auto()  # where Keras keeps what it downloads
    RESTORE = auto()
    SAVE = auto()
    RESUME = auto()  # saved to, and restored from if it holds a checkpoint
    LOG = auto()  # summaries and exports
    WRITE = auto()


class Shape(Enum):
    FILE = auto()
    FOLDER = auto()
    PREFIX = auto()  # of a checkpoint's files


class Access(NamedTuple):
    role: Role
    shape: Shape
    path: Parts
    title: str  # the call, for messages
    at: ast.AST  # the call in the entry script that leads to it


class _Call(NamedTuple):
    role: Role
    shape: Shape
    position: int | None
    keywords: tuple[str, ...]
    owner: str  # a pattern that must be found in the whole name


def _calls(
    role: Role, shape: Shape, names: str, keywords: str, owner: str = "", at: int | None = 0
) -> dict[str, _Call]:
    """Returns rows for the table below. The path is the argument at position `at`, or one of the `keywords`."""
    return dict.fromkeys(names.split(), _Call(role, shape, at, tuple(keywords.split()), owner))


_FILE, _FOLDER, _PREFIX = Shape.FILE, Shape.FOLDER, Shape.PREFIX
_TF = r"^(tensorflow|npu_bridge)\."
_BY_LAST_NAME = {
    **_calls(Role.DATASET, _FOLDER, "read_data_sets", "train_dir data_dir"),
    **_calls(Role.DATASET, _FOLDER, "flow_from_directory image_dataset_from_directory", "directory"),
    **_calls(Role.DATASET, _FOLDER, "flow_from_dataframe", "directory", at=1),
    **_calls(Role.DATASET, _FOLDER, "load_files", "container_path", "^sklearn"),
    **_calls(Role.DATASET, _FILE, "TFRecordDataset TextLineDataset FixedLengthRecordDataset CsvDataset", "filenames"),
    **_calls(Role.DATASET, _FILE, "list_files make_csv_dataset make_batched_features_dataset", "file_pattern", _TF),
    **_calls(Role.DATASET, _FILE, "string_input_producer match_filenames_once", "string_tensor pattern"),
    **_calls(Role.DATASET, _FILE, "tf_record_iterator", "path"),
    **_calls(Role.DATASET, _FILE, "Dataset parallel_read", "data_sources", r"slim\."),
    **_calls(Role.DATASET, _FILE, "read_csv read_table read_excel read_hdf read_parquet", "filepath_or_buffer"),
    **_calls(Role.DATASET, _FILE, "loadtxt genfromtxt load_svmlight_file", "fname"),
    **_calls(Role.DATASET, _FILE, "load_csv_with_header load_csv_without_header", "filename"),
    **_calls(Role.DATASET, _FILE, "glob iglob Glob", "pathname filename pattern", r"^(glob|tensorflow)"),
    **_calls(Role.READ, _FOLDER, "listdir scandir walk ListDirectory Walk", "path top", r"^(os|tensorflow)\."),
    **_calls(Role.READ, _FILE, "load fromfile", "file", r"^(numpy|librosa|joblib|sklearn|nibabel|hickle)\."),
    **_calls(Role.READ, _FILE, "read parse", "filename", r"^(scipy|soundfile|xml|lxml)\.[\w.]*$"),
    **_calls(Role.READ, _FILE, "imread loadmat load_img read_file read_pickle read_json VideoCapture", "path"),
    **_calls(Role.READ, _FILE, "load_word2vec_format open_workbook COCO", "fname"),
    **_calls(Role.RESTORE, _FOLDER, "latest_checkpoint get_checkpoint_state checkpoints_iterator", "checkpoint_dir"),
    **_calls(Role.RESTORE, _PREFIX, "import_meta_graph NewCheckpointReader", "meta_graph_or_file"),
    **_calls(Role.RESTORE, _PREFIX, "init_from_checkpoint assign_from_checkpoint_fn", "model_path ckpt_dir_or_file"),
    **_calls(Role.RESTORE, _PREFIX, "warm_start WarmStartSettings", "ckpt_to_initialize_from", _TF),
    **_calls(Role.RESTORE, _PREFIX, "evaluate_once", "checkpoint_path", r"slim\.", at=1),
    **_calls(Role.RESTORE, _FOLDER, "evaluation_loop", "checkpoint_dir", r"slim\.", at=1),
    **_calls(Role.RESTORE, _FOLDER, "prepare_session recover_session ChiefSessionCreator", "checkpoint_dir", at=None),
    **_calls(Role.RESTORE, _FILE, "load_weights load_model", "filepath"),
    **_calls(Role.SAVE, _FILE, "save_weights ModelCheckpoint", "filepath"),
    **_calls(Role.SAVE, _FILE, "save_model", "filepath", "keras", at=1),
    **_calls(Role.SAVE, _FOLDER, "CheckpointSaverHook NPUCheckpointSaverHook", "checkpoint_dir"),
    **_calls(Role.SAVE, _FOLDER, "CheckpointManager", "directory", at=1),
    **_calls(Role.RESUME, _FOLDER, "Estimator NPUEstimator TPUEstimator", "model_dir", at=1),
    **_calls(Role.RESUME, _FOLDER, "MonitoredTrainingSession", "checkpoint_dir", at=2),
    **_calls(Role.RESUME, _FOLDER, "Supervisor", "logdir", at=None),
    **_calls(Role.RESUME, _FOLDER, "train", "logdir", r"(slim|learning|contrib\.training)\.train$", at=1),
    **_calls(Role.LOG, _FOLDER, "FileWriter SummaryWriter create_file_writer TensorBoard", "logdir log_dir"),
    **_calls(Role.LOG, _FOLDER, "export_savedmodel export_saved_model", "export_dir_base"),
    **_calls(Role.LOG, _FOLDER, "SavedModelBuilder", "export_dir"),
    **_calls(Role.LOG, _FOLDER, "write_graph simple_save", "logdir export_dir", _TF, at=1),
    **_calls(Role.LOG, _FILE, "CSVLogger", "filename"),
    **_calls(Role.WRITE, _FILE, "savez savez_compressed savetxt savemat savefig to_csv to_pickle", "file fname"),
    **_calls(Role.WRITE, _FILE, "imsave imwrite TFRecordWriter FileHandler", "path filename"),
}
# Any library that takes one of these keywords means the same by it.
ROLE_BY_KEYWORD = {"model_dir": Role.RESUME, "data_dir": Role.DATASET, "summary_dir": Role.LOG}
_OPENERS = frozenset(("open", "Open", "GFile", "FastGFile", "File", "FileIO", "ZipFile", "GzipFile", "BZ2File"))
# The last names of the calls that can save a model.
SAVING_WORDS = frozenset(("save", *(name for name, call in _BY_LAST_NAME.items() if call.role is Role.SAVE)))
# A function of a library that is not in the table, such as `imageio.volread` or `cifar.load_batch`.
_OTHER_LOADER = re.compile(
    r"(?!\?|tensorflow|keras|builtins|json|ast|yaml|ctypes|imp|.*\(\))[\w.]*\.\w*(load|read|dataset|lmdb)\w*$",
    re.IGNORECASE,
)
_KERAS_CACHE = text(Mark.HOME, "/.keras/datasets")
_MODEL = re.compile(r"keras|model|\.h(df)?5\b", re.IGNORECASE)


def may_take_a_path(name: str) -> bool:
    """Returns whether `paths_in` can find a path in a call of this function, apart from `has_folder_keyword`."""
    last = name.rpartition(".")[2]
    if last in _BY_LAST_NAME or last in _OPENERS or last in ("save", "restore", "get_file", "load_data"):
        return True
    return bool(_OTHER_LOADER.match(name))


def has_folder_keyword(given: CallValues) -> bool:
    return not ROLE_BY_KEYWORD.keys().isdisjoint(dict(given.named))


def paths_in(name: str, given: CallValues, call: ast.Call) -> Iterator[tuple[Role, Shape, Values]]:
    """Yields the paths that a call of a library's function reads or writes."""
    last = name.rpartition(".")[2]
    known = _BY_LAST_NAME.get(last)
    if known and re.search(known.owner, name):
        yield known.role, known.shape, given.get(known.position, *known.keywords)
    elif last in _OPENERS and not name.startswith(("webbrowser.", "os.")):
        mode = literal_of(given.get(1, "mode")) or "r"
        role = Role.WRITE if mode[0] in "wax" else Role.READ
        yield role, _FILE, given.get(0, "file", "name", "filename", "fp")
    elif last in ("save", "restore"):
        yield _saved_or_restored(name, last, given, call)
    elif "keras" in name and (last == "get_file" or (last == "load_data" and ".datasets." in name)):
        is_weights = any(_MODEL.search(literal_of((value,)) or "") for value in given.get(0, "fname"))
        if not (is_weights or given.get(None, "cache_dir", "cache_subdir")):
            yield Role.CACHE, _FOLDER, (_KERAS_CACHE,)
    elif _OTHER_LOADER.match(name) and any(isinstance(value, Text) for value in given.get(0, "path")):
        yield Role.READ, _FILE, (text(Mark.HOLE),)  # whether it takes a file or a folder is not known
    elif not name.startswith(("?", "builtins.", "argparse.")):
        for key, values in given.named:
            if key in ROLE_BY_KEYWORD:
                yield ROLE_BY_KEYWORD[key], _FOLDER, values


def _saved_or_restored(name: str, verb: str, given: CallValues, call: ast.Call) -> tuple[Role, Shape, Values]:
    """Tells apart `saver.save(sess, path)`, `checkpoint.save(prefix)`, `model.save(file)` and `np.save(file, x)`."""
    role = Role.SAVE if verb == "save" else Role.RESTORE
    first = given.get(0, "sess")
    takes_session = any(isinstance(value, Foreign) and "session" in value.name.lower() for value in first)
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    spelling = str(getattr(owner, "id", None) or getattr(owner, "attr", ""))
    if "saver" in (name + spelling).lower() or takes_session:
        return role, _PREFIX, given.get(1, "save_path") or first
    path = given.get(0, "file_prefix", "save_path", "filepath", "file")
    if "Checkpoint()" in name or role is Role.RESTORE:
        return role, _PREFIX, path
    if name.endswith("saved_model.save"):
        return role, _FOLDER, given.get(1, "export_dir")
    endings = [str(value.parts[-1]) for value in path if isinstance(value, Text) and value.parts]
    is_model = not name.startswith(("numpy.", "PIL.")) and "preprocessing" not in name
    is_model = is_model and any(_MODEL.search(word) for word in (name, spelling, *endings))
    return (Role.SAVE if is_model else Role.WRITE), _FILE, path
