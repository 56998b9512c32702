"""Starts a training script once on each Ascend device of this server, and stops all processes when one fails.

    python3 npumigrate_launch.py train.py --epochs 10
    python3 npumigrate_launch.py --devices 4 train.py
    python3 npumigrate_launch.py --rank-table table.json bash train.sh

It needs Linux and Python 3.7 or later, and no other package. Source CANN's set_env.sh first.
The exit code is 0 if all ranks succeed, 1 if one fails, 2 if the job was refused, and 130 after Ctrl-C.
"""

import argparse
import collections
import ctypes
import functools
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
import zlib

# `device` is the physical id, as in /dev/davinci4. `address` is that of the device's own network port, or None.
Rank = collections.namedtuple("Rank", "id device address")
# `ranks` are those of this server. `table_file` is the user's own file, if HCCL can read it as it is.
Job = collections.namedtuple("Job", "table table_file ranks size")

MOST_FILE_BYTES = 16 << 20
POLL_SECONDS = 0.05
SHOWN_LOG_LINES = 20
# From linux/prctl.h.
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


class Refused(Exception):
    """The job cannot start. The message says why."""


def say(message):
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match.group())[1:-1], message)
    try:
        os.write(2, (text + "\n").encode("utf-8", "backslashreplace"))
    except OSError:
        pass  # The terminal has gone, and the ranks must still be stopped.


def joined(values):
    return ", ".join(str(value) for value in values)


def repeated(values):
    return [value for value, count in collections.Counter(values).items() if count > 1]


# The command line


def parse_options():
    parser = argparse.ArgumentParser(
        usage="%(prog)s [OPTIONS] SCRIPT [ARGS...]",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    choose = parser.add_mutually_exclusive_group().add_argument
    choose("--devices", metavar="N", type=device_count, help="use N devices (default: all)")
    choose("--device-ids", metavar="IDS", type=id_list, help="use these /dev/davinciN, such as 4,5 or 4-7")
    add("--rank-table", metavar="FILE", help="use this table (default: $RANK_TABLE_FILE, or one built from hccn.conf)")
    add("--server-id", metavar="ID", help="this server's entry in a table of several servers")
    add("--chip", type=str.upper, choices=["910", "A2", "A3"], help="the chip's generation (default: ask npu-smi)")
    add("--logs", metavar="DIR", default="npu_logs", help="each job gets a new folder in DIR (default: %(default)s)")
    add("--job-id", metavar="ID", default=os.environ.get("JOB_ID"), help="default: $JOB_ID, or a new one")
    add("--pin-cpus", action="store_true", help="give each rank an equal share of the CPU cores")
    add("--grace", metavar="SECONDS", type=seconds, default=15, help="the time to end before a kill (default: 15)")
    add("--dry-run", action="store_true", help="print the rank table and each rank's variables, and start nothing")
    add("--hccn-conf", metavar="FILE", default="/etc/hccn.conf", help="default: %(default)s")
    add("--dev-folder", metavar="DIR", default="/dev", help="the folder of the davinciN files (default: %(default)s)")
    add("command", metavar="SCRIPT", nargs=argparse.REMAINDER, help="a .py file, or any command, and its arguments")
    options = parser.parse_args()
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("name the training script")
    if not (options.rank_table or options.devices or options.device_ids):
        options.rank_table = os.environ.get("RANK_TABLE_FILE")
    return options


def is_number(text):
    return isinstance(text, str) and re.fullmatch(r"[0-9]{1,9}", text) is not None


def device_count(text):
    if not is_number(text) or int(text) == 0:
        raise argparse.ArgumentTypeError("%r is not a count of 1 or more. To name devices, use --device-ids" % text)
    return int(text)


def seconds(text):
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise argparse.ArgumentTypeError("%r is not a number of seconds" % text)
    return float(text)


def id_list(text):
    ids = []
    for part in text.split(","):
        match = re.fullmatch(r"([0-9]{1,3})(?:-([0-9]{1,3}))?", part.strip())
        run = range(int(match.group(1)), int(match.group(2) or match.group(1)) + 1) if match else []
        if not run:
            raise argparse.ArgumentTypeError("%r is not a list of devices such as 4,5 or 4-7" % text)
        ids.extend(run)
    if repeated(ids):
        raise argparse.ArgumentTypeError("device %d is named twice, and takes only one process" % repeated(ids)[0])
    return ids


def full_command(words):
    if words[0].endswith(".py"):
        if not os.path.isfile(words[0]):
            raise Refused("%s: there is no such script" % words[0])
        return [sys.executable] + words
    if not shutil.which(words[0]):
        raise Refused("%s is neither a .py file nor a program that can be run" % words[0])
    return words


# This server


def find_devices(folder):
    """The physical ids of the devices that a process can use. A device's place in this list is its logical id."""
    matches = [re.fullmatch(r"davinci([0-9]+)", name) for name in os.listdir(folder)]
    devices = sorted(int(match.group(1)) for match in matches if match)
    if not devices:
        raise Refused(
            "%s has no davinciN file, so there is no Ascend device. Check the driver with `npu-smi info`. "
            "A container needs --device /dev/davinciN for each one." % folder
        )
    visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if not visible:
        return devices
    try:
        return [devices[index] for index in id_list(visible)]
    except (argparse.ArgumentTypeError, IndexError):
        raise Refused(
            "ASCEND_RT_VISIBLE_DEVICES=%s must list different numbers from 0 to %d" % (visible, len(devices) - 1)
        )


def find_chip():
    """The generation of the chips, "910", "A2" or "A3". None if npu-smi does not tell."""
    try:
        output = subprocess.check_output(
            ["npu-smi", "info"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=30
        )
    except (OSError, subprocess.SubprocessError):
        return None
    text = output.decode("ascii", "replace")
    if re.search(r"\b(Ascend)?910B[0-9]", text):
        return "A2"
    if re.search(r"\bAscend910(_9[0-9]+)?\b", text):
        return "A3"
    # "910B" without a digit after it is a first-generation chip.
    if re.search(r"^\|\s*[0-9]+\s+(Ascend)?910(Pro|Premium)?[AB]?\s", text, re.MULTILINE):
        return "910"
    return None


def read_file(path):
    """A file's text, and whether it is plain UTF-8. Editors on Windows also save it with a BOM, or as UTF-16."""
    with open(path, "rb") as file:
        data = file.read(MOST_FILE_BYTES + 1)
    if len(data) > MOST_FILE_BYTES:
        raise Refused("%s is larger than %d MB" % (path, MOST_FILE_BYTES >> 20))
    text = data.decode(json.detect_encoding(data), "replace")
    return text, text.encode("utf-8") == data


def is_address(text):
    import ipaddress  # Python 2 has none, and must get as far as the message in `main`.

    try:
        return isinstance(text, str) and not ipaddress.ip_address(text).is_unspecified
    except ValueError:
        return False


def read_addresses(path):
    """Each device's IP address, from the lines of hccn.conf such as address_4=10.20.0.5."""
    addresses = {}
    if not os.path.exists(path):
        return addresses
    for number, line in enumerate(read_file(path)[0].split("\n"), 1):
        if not line.strip().startswith("address"):
            continue
        match = re.fullmatch(r"address_([0-9]{1,9})\s*=\s*(\S+)", line.partition("#")[0].strip())
        if not match or not is_address(match.group(2)):
            raise Refused("%s, line %d: %.80r is not address_N=IP" % (path, number, line.strip()))
        device, address = int(match.group(1)), match.group(2)
        if addresses.setdefault(device, address) != address:
            raise Refused("%s, line %d: device %d already has another address" % (path, number, device))
    return addresses


# Which devices may work together


def first_910_refusal(devices):
    """Why the first 910 cannot train on these devices of one server. None if it can."""
    if len(devices) not in (1, 2, 4, 8):
        return "the first 910 trains on 1, 2, 4 or 8 devices of a server, not on %d" % len(devices)
    if len(devices) < 8 and len({device // 4 for device in devices}) > 1:
        return "on the first 910, 2 or 4 devices must all lie in 0-3 or all in 4-7, and %s do not" % joined(devices)
    return None


def check_chip(devices, chip):
    reason = first_910_refusal(devices)
    if reason and chip == "910":
        raise Refused(reason + ". Choose with --devices or --device-ids.")
    if reason and chip is None:
        raise Refused(reason + ". npu-smi did not name the chip: for a later one, add --chip A2 or --chip A3.")


def check_usable(devices, present, folder):
    for device in devices:
        if device not in present:
            raise Refused("there is no device %d here. The devices are %s." % (device, joined(present)))
        path = os.path.join(folder, "davinci%d" % device)
        if not os.access(path, os.R_OK | os.W_OK):
            raise Refused("%s: you may not use this device. Join the group that owns it." % path)


def choose_devices(options, present, chip):
    if options.device_ids:
        return sorted(options.device_ids)
    count = options.devices or len(present)
    if count > len(present):
        raise Refused("--devices %d is more than the %d here: %s" % (count, len(present), joined(present)))
    runs = [present[start : start + count] for start in range(len(present) - count + 1)]
    if chip in ("910", None):
        runs = [run for run in runs if not first_910_refusal(run)] or runs
    return runs[0]


# The rank table


def job_from_hccn_conf(options, present, chip):
    devices = choose_devices(options, present, chip)
    check_usable(devices, present, options.dev_folder)
    check_chip(devices, chip)
    path = options.hccn_conf
    addresses = read_addresses(path)
    missing = [device for device in devices if device not in addresses]
    # Within one A2 server the devices need no addresses.
    if missing and len(devices) > 1 and chip != "A2":
        fault = "has no line address_%d=IP" % missing[0] if os.path.exists(path) else "does not exist"
        raise Refused(
            "%s %s. Set the devices' addresses with hccn_tool, mount the file in the container, or give a --rank-table."
            % (path, fault)
        )
    shared = repeated(addresses[device] for device in devices if device in addresses)
    if shared:
        raise Refused("%s gives the address %s to more than one device" % (path, shared[0]))
    ranks = [Rank(number, device, addresses.get(device)) for number, device in enumerate(devices)]
    server = {"server_id": options.server_id or os.uname().nodename, "device": [table_entry(rank) for rank in ranks]}
    table = {"status": "completed", "version": "1.0", "server_count": "1", "server_list": [server]}
    return Job(table, None, ranks, len(ranks))


def table_entry(rank):
    entry = {"device_id": str(rank.device), "rank_id": str(rank.id)}
    if rank.address:
        entry["device_ip"] = rank.address
    return entry


def job_from_table(options, present, chip):
    path = options.rank_table
    text, is_plain = read_file(path)
    try:
        table = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refused("%s is not valid JSON: %s" % (path, error))
    try:
        servers = servers_in(table)
        ranks = this_server(servers, options)
        devices = sorted(rank.device for rank in ranks)
        check_usable(devices, present, options.dev_folder)
        if options.devices not in (None, len(devices)) or sorted(options.device_ids or devices) != devices:
            raise Refused(
                "it gives this server the devices %s. Leave out --devices and --device-ids." % joined(devices)
            )
        # Whoever wrote the table knows the chip, so an unknown one is not held to the first 910's limits.
        if chip == "910" and first_910_refusal(devices):
            raise Refused(first_910_refusal(devices))
    except Refused as error:
        raise Refused("%s: %s" % (path, error))
    size = sum(len(others) for others in servers.values())
    return Job(table, os.path.abspath(path) if is_plain else None, ranks, size)


def servers_in(table):
    """Each server's ranks, by its server_id. Fields that only later versions of the table have are left to HCCL."""
    entries = list_field(table, "server_list", "the table")
    if table.get("status", "completed") != "completed":
        raise Refused('its "status" is %.80r, not "completed"' % (table["status"],))
    if "server_count" in table and number_field(table, "server_count", "the table") != len(entries):
        raise Refused('"server_count" is %s, but "server_list" has %d' % (table["server_count"], len(entries)))
    servers = {}
    for entry in entries:
        name = entry.get("server_id")
        if not isinstance(name, str) or not 1 <= len(name) <= 64 or name in servers:
            raise Refused('each "server_id" must be a different text of 1 to 64 characters, not %.80r' % (name,))
        servers[name] = ranks_in(entry, needs_addresses=len(entries) > 1)
    ranks = [rank for ranks in servers.values() for rank in ranks]
    missing = set(range(len(ranks))) - {rank.id for rank in ranks}
    if missing:
        raise Refused('"rank_id" must count from 0 to %d, but no device has %d' % (len(ranks) - 1, min(missing)))
    shared = repeated(rank.address for rank in ranks if rank.address)
    if shared:
        raise Refused('more than one device has the "device_ip" %s' % shared[0])
    return servers


def ranks_in(server, needs_addresses):
    name = "server %s" % server["server_id"]
    ranks = []
    for entry in list_field(server, "device", name):
        device = number_field(entry, "device_id", "each device of " + name)
        where = "device %d of %s" % (device, name)
        address = entry.get("device_ip") or None
        if (address or needs_addresses) and not is_address(address):
            raise Refused('%s needs an IP address as its "device_ip", not %.80r' % (where, address))
        ranks.append(Rank(number_field(entry, "rank_id", where), device, address))
    twice = repeated(rank.device for rank in ranks)
    if twice:
        raise Refused("%s lists device %d twice, and a device takes only one process" % (name, twice[0]))
    ids = sorted(rank.id for rank in ranks)
    if ids != list(range(ids[0], ids[0] + len(ids))):
        raise Refused("the ranks of %s must follow each other, but they are %s" % (name, joined(ids)))
    return sorted(ranks)


def list_field(entry, key, where):
    items = entry.get(key) if isinstance(entry, dict) else None
    if not items or not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise Refused('%s needs "%s", a list of one or more {...}' % (where, key))
    return items


def number_field(entry, key, where):
    if not is_number(entry.get(key)):
        raise Refused('%s needs "%s", a number in quotes such as "0", not %.80r' % (where, key, entry.get(key)))
    return int(entry[key])


def this_server(servers, options):
    """The ranks of the entry that --server-id names, or that has this host's name or its devices' addresses."""
    if options.server_id:
        names = [name for name in servers if name == options.server_id]
    elif len(servers) == 1:
        names = list(servers)
    elif os.uname().nodename in servers:
        names = [os.uname().nodename]
    else:
        addresses = set(read_addresses(options.hccn_conf).values())
        names = [name for name in servers if any(rank.address in addresses for rank in servers[name])]
    if len(names) != 1:
        raise Refused("which server is this? Give --server-id with one of: %s" % joined(servers))
    return servers[names[0]]


# What each process gets


def job_id(given, job):
    if given:
        if not re.fullmatch(r"[A-Za-z0-9_-]+", given) or re.fullmatch(r"0[0-9]+", given):
            raise Refused("the job id %r must be letters, digits, - and _, and not a number that starts with 0" % given)
        return given
    if job.size > len(job.ranks):
        # All servers must arrive at the same id, and the table is all that they share.
        return "job-%08x" % zlib.crc32(json.dumps(job.table, sort_keys=True).encode("utf-8"))
    return "job-%d-%d" % (time.time(), os.getpid())


def variables_of(rank, job, name, present, folder):
    work_folder = os.path.abspath(os.environ.get("ASCEND_WORK_PATH") or folder)
    return {
        "JOB_ID": name,
        "RANK_SIZE": str(job.size),
        "RANK_ID": str(rank.id),
        "RANK_TABLE_FILE": job.table_file or os.path.join(folder, "rank_table.json"),
        "ASCEND_DEVICE_ID": str(present.index(rank.device)),
        "DEVICE_ID": str(rank.device),
        "ASCEND_WORK_PATH": os.path.join(work_folder, "rank_%d" % rank.id),
        # Sets must have the same order on all ranks, or the ranks may build different graphs.
        "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or "0",
        "PYTHONUNBUFFERED": "1",
    }


def core_shares(count):
    cores = sorted(os.sched_getaffinity(0))
    each = len(cores) // count
    if not each:
        raise Refused("--pin-cpus needs a core for each of the %d ranks, and there are %d" % (count, len(cores)))
    return [cores[index * each : (index + 1) * each] for index in range(count)]


# Processes


def prctl(option, value):
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def prepare_process(cores):
    """Runs in a rank's new process, before its command."""
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # so that `kill -9` of the launcher leaves no rank on a device
    if cores:
        os.sched_setaffinity(0, cores)


def descendants(excluded=()):
    """The ids of the processes below this one, without the excluded ones and those below them."""
    children = collections.defaultdict(list)
    for name in filter(is_number, os.listdir("/proc")):
        try:
            with open("/proc/%s/stat" % name, "rb") as file:
                parent = file.read().rpartition(b")")[2].split()[1]
        except (OSError, IndexError):
            continue  # It has just ended.
        if int(name) not in excluded:
            children[int(parent)].append(int(name))
    found = list(children[os.getpid()])
    for pid in found:
        found.extend(children[pid])
    return found


class Processes(object):
    """The ranks of this server, and all the processes that they start."""

    def __init__(self):
        # A process whose parent ends becomes our child, so even one that detaches itself can be found.
        prctl(PR_SET_CHILD_SUBREAPER, 1)
        self.not_ours = descendants()  # such as the tee of `> >(tee file)`
        self.running = {}
        self.failures = []
        self.signals = []
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it were ignored, exit codes would be lost.
        is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            if not (is_under_nohup and signal.getsignal(number) == signal.SIG_IGN):
                signal.signal(number, lambda received, frame: self.signals.append(received))

    def start(self, rank, command, variables, log_path, cores):
        # HCCL takes either a rank table or the CM_ variables, never both.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("CM_CHIEF", "CM_WORKER"))}
        with open(log_path, "wb") as log:
            process = subprocess.Popen(
                command,
                env=dict(inherited, **variables),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that it gets Ctrl-C only once, from us
                preexec_fn=functools.partial(prepare_process, cores),
            )
        self.running[process.pid] = rank, process

    def collect_ended(self):
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid in self.running:
                rank, process = self.running.pop(pid)
                process.returncode = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                if process.returncode:
                    self.failures.append((rank, process.returncode))

    def wait(self):
        """Return when all ranks have ended, one has failed, or a signal has come."""
        while self.running and not self.failures and not self.signals:
            time.sleep(POLL_SECONDS)
            self.collect_ended()

    def alive(self):
        self.collect_ended()
        return descendants(self.not_ours)

    def send(self, number):
        for pid in self.alive():
            try:
                os.kill(pid, number)
            except OSError:
                pass  # It has just ended, or is another user's. `stop` reports those that stay.

    def stop(self, grace):
        """Ask all processes to end, so that they can save and free their devices. Then kill those that stay."""
        self.send(signal.SIGINT if signal.SIGINT in self.signals else signal.SIGTERM)
        deadline = time.monotonic() + grace
        while self.alive() and time.monotonic() < deadline and self.signals.count(signal.SIGINT) < 2:
            time.sleep(POLL_SECONDS)
        deadline = time.monotonic() + 10
        while self.alive():
            if time.monotonic() > deadline:
                say("These processes could not be killed, and may still hold a device: %s" % joined(self.alive()))
                return
            self.send(signal.SIGKILL)
            time.sleep(POLL_SECONDS)


def show_log(path, finished):
    """Copy a growing log to stdout. This has its own thread, so that a slow reader cannot delay a stop."""
    try:
        with open(path, "rb") as log:
            while True:
                was_finished = finished.wait(POLL_SECONDS)
                for data in iter(lambda: log.read(1 << 16), b""):
                    while data:
                        data = data[os.write(1, data) :]
                if was_finished:
                    return
    except OSError:
        pass  # Nobody reads stdout any more. The log is still written.


def log_of(rank, folder):
    return os.path.join(folder, "rank_%d.log" % rank.id)


def report_failure(rank, status, folder):
    ending = "exited with %d" % status if status > 0 else "was killed by signal %d" % -status
    path = log_of(rank, folder)
    say("Rank %d on device %d %s, so the job was stopped. Its log is %s" % (rank.id, rank.device, ending, path))
    if os.path.isfile(path):
        with open(path, "rb") as log:
            log.seek(max(0, os.path.getsize(path) - 8192))
            for line in log.read().decode("utf-8", "replace").splitlines()[-SHOWN_LOG_LINES:]:
                say("    " + line)
    if "ASCEND_OPP_PATH" not in os.environ:
        say("ASCEND_OPP_PATH is not set. If CANN was not found, source its set_env.sh first.")


def run_job(job, command, variables, cores, folder, grace):
    """Run this server's ranks to their end, and return the launcher's exit code."""
    os.makedirs(folder)
    with open(os.path.join(folder, "rank_table.json"), "w") as file:
        json.dump(job.table, file, indent=2)
    devices = joined(rank.device for rank in job.ranks)
    say("Starting %d of %d ranks, on devices %s. Logs: %s" % (len(job.ranks), job.size, devices, folder))
    processes = Processes()
    finished = threading.Event()
    shown = threading.Thread(target=show_log, args=(log_of(job.ranks[0], folder), finished), daemon=True)
    try:
        for rank, own_variables, own_cores in zip(job.ranks, variables, cores):
            os.makedirs(own_variables["ASCEND_WORK_PATH"], exist_ok=True)
            processes.start(rank, command, own_variables, log_of(rank, folder), own_cores)
        shown.start()
        processes.wait()
        # Taken now, because stopping makes the other ranks fail too.
        failures, signals = list(processes.failures), list(processes.signals)
        if signals:
            say("Stopping all ranks. They have %g s to end; a second Ctrl-C kills them at once." % grace)
    finally:
        processes.stop(grace)
        finished.set()
    shown.join(5)
    if failures:
        report_failure(failures[0][0], failures[0][1], folder)
        return 1
    if signals:
        return 128 + signals[0]
    say("All ranks on this server have finished.")
    return 0


def launch(options):
    command = full_command(options.command)
    present = find_devices(options.dev_folder)
    chip = options.chip or find_chip()
    plan_job = job_from_table if options.rank_table else job_from_hccn_conf
    job = plan_job(options, present, chip)
    name = job_id(options.job_id, job)
    folder = os.path.abspath(os.path.join(options.logs, "%s-%d" % (time.strftime("%Y%m%d-%H%M%S"), os.getpid())))
    variables = [variables_of(rank, job, name, present, folder) for rank in job.ranks]
    cores = core_shares(len(job.ranks)) if options.pin_cpus else [None] * len(job.ranks)
    if options.rank_table:
        say("Using the rank table %s" % options.rank_table)
    if not options.dry_run:
        return run_job(job, command, variables, cores, folder, options.grace)
    sys.stdout.write(json.dumps(job.table, indent=2) + "\n")
    for own_variables in variables:
        settings = ["%s=%s" % (key, shlex.quote(value)) for key, value in own_variables.items()]
        say(" ".join(settings + [shlex.quote(word) for word in command]))
    return 0


def main():
    try:
        if sys.version_info < (3, 7):
            raise Refused("run this script with Python 3.7 or later")
        options = parse_options()
        if not sys.platform.startswith("linux"):
            raise Refused("run this script on the Ascend server, which has Linux")
        return launch(options)
    except Refused as error:
        say("error: %s" % error)
    except OSError as error:
        say("error: %s: %s" % (error.filename, error.strerror) if error.filename else "error: %s" % error)
    except KeyboardInterrupt:
        return 130
    return 2


if __name__ == "__main__":
    sys.exit(main())
