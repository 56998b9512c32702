"""The records that the simulator writes while a script runs, with one type for each event.

They are read from JSON, so a pair is a list. The simulator cannot import these types, because it runs on Python 3.7.
"""

from __future__ import annotations

from typing import Any, Generic, TypedDict, TypeGuard, TypeVar

# A line of the user's code: [file, line].
Frame = list[Any]
# The value of a variable: [checksum, mean magnitude].
VariableState = list[float]


class Record(TypedDict):
    event: str
    pid: int


class Located(TypedDict):
    # None if no line of the user's code is responsible.
    where: Frame | None


RecordType = TypeVar("RecordType", bound=Record)


class Event(str, Generic[RecordType]):
    """The name of an event, together with the type of its records. Pass one to `Outcome.events`."""

    def matches(self, record: Record) -> TypeGuard[RecordType]:
        return record["event"] == self


# Every run


class OptimizerEntry(TypedDict):
    name: str
    # For each key of the parameter_map, the fields of a `Setting`.
    options: dict[str, dict[str, Any]]


class SessionOpened(Record, Located):
    session: int
    by_keras: bool
    optimizers: list[OptimizerEntry]
    remapping: str
    memory_optimization: str
    passes: list[str]
    text: str


class SessionFirstRun(Record):
    session: int
    has_bridge: bool


class TrainingStep(Record):
    step: int
    session: int
    seconds: float


class Stop(Record):
    """The simulator stopped the training at the step limit."""

    # True if it ended the script, and False if it let the training loop finish normally.
    exits: bool
    stack: list[Frame]


class FailedDownload(TypedDict):
    url: str
    # Where it would have been saved, if the downloader knew.
    file: str | None


class UncaughtError(Record, Located):
    type: str
    message: str
    missing_module: str | None
    download: FailedDownload | None


class ChildFailure(Record, Located):
    """A child process has ended with a status other than 0, and the script did not end it. `where` started it."""

    # Its process id, or None for `os.system`.
    child: int | None
    # The command line, or the name of a `multiprocessing.Process`.
    command: str
    # As in subprocess: negative for a signal.
    status: int


class DisplayUse(Record, Located):
    """The script tried to open a window or wait for a click, and the simulator skipped that."""

    call: str


class Hang(Record, Located):
    reason: str


class MoxingCopy(Record):
    source: str
    target: str
    files: int


class InexactFeature(Record):
    """The script uses a feature that computes in another order than the original, such as loss scaling."""

    feature: str


# A Python process has started. The first one is the script.
START = Event[Record]("start")
SESSION = Event[SessionOpened]("session")
SESSION_RAN = Event[SessionFirstRun]("session-ran")
STEP = Event[TrainingStep]("step")
STOP = Event[Stop]("stop")
FINISH = Event[Record]("finish")
ERROR = Event[UncaughtError]("error")
CHILD_FAILED = Event[ChildFailure]("child-failed")
DISPLAY = Event[DisplayUse]("display")
HANG = Event[Hang]("hang")
COPY = Event[MoxingCopy]("copy")
INEXACT = Event[InexactFeature]("inexact")
DYNAMIC_LOSS_SCALE = Event[Record]("dynamic-loss-scale")


# The probe "tracing"


class InputTensor(Located):
    name: str
    shape: list[int]
    digest: int
    # False for a batch from tf.data or a queue.
    fed: bool


class FetchedValue(TypedDict):
    name: str
    label: str
    loss: bool
    # None unless the value is a loss or one floating-point number.
    number: float | None
    digest: int


class SessionRun(Record):
    step: int
    training: bool
    graph: int
    seconds: float
    inputs: list[InputTensor]
    values: list[FetchedValue]


class Weights(Record):
    # Step 0 is before the first update.
    step: int
    weights: dict[str, VariableState]
    # The variables that no optimizer trains, such as moving averages.
    state: dict[str, VariableState]
    # For each weight, the mean distance of its numbers from those of its first record.
    moved: dict[str, float]


class Graph(Record, Located):
    """The first run of one set of fetches and feeds. A device compiles a graph for each set."""

    graph: int
    step: int
    training: bool
    fetches: list[str]
    # A checksum of the names of the ops that update weights.
    updates: int
    collective: bool


RUN = Event[SessionRun]("run")
WEIGHTS = Event[Weights]("weights")
GRAPH = Event[Graph]("graph")


# The probe "constructs"


class Construct(Record, Located):
    """An op that an NPU cannot run, or runs slowly."""

    kind: str
    op: str
    type: str


CONSTRUCT = Event[Construct]("construct")


# The probe "rounding"


class RoundedTensor(Located):
    tensor: str
    gradient: bool
    # The weight that this gradient is for, if any.
    trains: str | None
    ran: bool
    step: int
    largest: float
    # Sums of magnitudes: of all values, and of the values that were rounded to zero.
    total: float
    lost: float


class Overflow(Record, RoundedTensor):
    pass


class RoundingTotals(Record):
    sites: list[RoundedTensor]
    # None for the totals of the whole run.
    until_step: int | None


OVERFLOW = Event[Overflow]("overflow")
ROUNDING = Event[RoundingTotals]("rounding")
ROUNDING_CUT_SHORT = Event[Record]("rounding-cut-short")
SKIPPED_STEP = Event[Record]("skipped-step")


# The probe "host_profile"


class HasStack(TypedDict):
    # The user's lines, outermost first.
    stack: list[Frame]


class StackSample(HasStack):
    kind: str
    seconds: float


class FileReads(HasStack):
    reader: str
    background: bool
    count: int
    # How many of these files an earlier step also read.
    again: int
    example: str


class HostStep(Record, HasStack):
    warmup: bool
    # Whether cProfile was on during this step.
    profiled: bool
    # By part: "training", "preparation", "other" and "python". A part that took no time is absent.
    seconds: dict[str, float]
    elapsed: float
    graph: int
    fed: bool
    # Whether the training run has a loop in version 1 control flow.
    v1_loop: bool
    no_prefetch: list[Frame | None]
    samples: list[StackSample]
    input: float
    reads: list[FileReads]
    shapes: dict[str, list[int]]
    batch: int | None
    # The share of the samples that an earlier step also had.
    repeated: float


class FunctionTime(TypedDict):
    where: Frame
    name: str
    calls: int
    seconds: float


class HostFunctions(Record):
    # The file with cProfile's statistics.
    file: str
    functions: list[FunctionTime]


HOST_STEP = Event[HostStep]("host-step")
HOST_FUNCTIONS = Event[HostFunctions]("host-functions")


# What a device does with a run


class DeviceLoop(Record, Located):
    """The first run of some fetches in a session whose iterations_per_loop is above 1."""

    option: int
    # The length in the loop variables. None if the run does not loop, or nothing has loaded them.
    loaded: int | None
    loops: bool
    training: bool
    fed_arrays: list[str]
    reads_dataset: bool
    reads_queue: bool
    is_one_shot: bool
    offloads_input: bool


class SharedOverflowFlag(Record, Located):
    """One run has several optimizers with loss scaling, in no fixed order."""


class CheckpointSaved(Record):
    # The training steps before it.
    step: int


DEVICE_LOOP = Event[DeviceLoop]("device-loop")
SHARED_OVERFLOW_FLAG = Event[SharedOverflowFlag]("shared-overflow-flag")
CHECKPOINT_SAVED = Event[CheckpointSaved]("checkpoint-saved")


# A job of ranks: the probes "rank_shares", "step_capture" and "step_replay"


class Samples(Record, Located):
    step: int
    # False for a batch from tf.data or a queue.
    fed: bool
    # One word for each sample of the batch.
    digests: str


class RankWrote(Record, Located):
    # "checkpoint", "summary" or "file"
    kind: str
    path: str


class ShardAfterShuffle(Record, Located):
    """A dataset is sharded after a shuffle that has no seed."""


class CapturedStep(Record):
    step: int
    # Equal for the same train op in all processes.
    train_op: int
    file: str


class ReplayedStep(Record, Located):
    step: int
    # Why the step could not be repeated. If there is a reason, the keys below are absent.
    obstacle: str | None
    # For each variable, mean magnitudes: [its update in one process, the job's distance from that, the job's update].
    variables: dict[str, list[float]]
    # Whether the loss grows with the batch.
    sums: bool
    batch_norm: bool


SAMPLES = Event[Samples]("samples")
RANK_WROTE = Event[RankWrote]("rank-wrote")
SHARD_AFTER_SHUFFLE = Event[ShardAfterShuffle]("shard-after-shuffle")
VARIABLES_BROADCAST = Event[Record]("variables-broadcast")
STEP_CAPTURED = Event[CapturedStep]("step-captured")
STEP_REPLAYED = Event[ReplayedStep]("step-replayed")
