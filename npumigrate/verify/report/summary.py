"""A verification in words: what was compared, what held, and what it cannot show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from npumigrate.execution.report_parts import describe_config, short_path
from npumigrate.simulator.probes.transfers import UPLOAD_FOLDER
from npumigrate.terminal import plural
from npumigrate.verify.checks.staging import OUR_BUCKET
from npumigrate.verify.comparison import first_short_batch
from npumigrate.verify.result import Result


def set_up(result: Result) -> Iterator[tuple[str, str]]:
    request = result.request
    versions, original = request.versions, request.versions.original
    if original is None:
        yield "Reference", "none"
    else:
        names = {"script": "your script", "file": original.name, "git": f"commit {original.name}"}
        fixed = ", ".join(file.name for file in result.import_fixes)
        yield "Reference", names[original.kind] + (f", with only its imports fixed (in {fixed})" if fixed else "")
    changed = ", ".join(file.path.name for file in versions.rewrites if file.status == "changed")
    yield "Migrated", f"a scratch copy, with {changed} rewritten" if changed else "your script as it is"
    backends = {"cpu": "CPU", "simulator": "npumigrate's CPU simulator", "npu": "the installed npu_bridge"}
    ranks = f", {request.ranks} ranks" if request.ranks > 1 else ""
    yield "Backend", f"{backends[request.backend]}, {request.runtime.description}{ranks}"


def checks_that_held(result: Result) -> Iterator[str]:
    rules = {finding.rule for finding in result.findings}
    weights = plural(len(result.migrated.final_weights), "weight tensor")
    if result.agreement == "identical":
        yield f"Losses, fetched values and {weights} agree bit for bit."
    elif result.agreement == "within-tolerance" and result.divergence:
        features = ", ".join(record["feature"] for record in result.migrated.outcome.events("inexact"))
        reason = f" (for {features})" if features and result.request.tolerance is None else ""
        first = result.divergence.first
        where = f"{first.name}, at step {first.step}"
        yield f"Results agree within {result.tolerance:g}{reason}. The first to differ at all is {where}."
    faulty = {finding.where for finding in result.findings if finding.severity == "error"}
    sessions = [s for s in result.migrated.outcome.sessions if s.ran and s.on_npu and s.where not in faulty]
    for config, count in Counter(map(describe_config, sessions)).items():
        yield f"{plural(count, 'session')} with {config}."
    if result.ranks_agree:
        yield f"The {result.request.ranks} ranks end with the same weights."
    for record in result.staging.data[:3] if result.staging else ():
        folder = short_path(record["local"])
        if record["assumed"]:
            yield f"The download goes to {folder}, which the script then reads. Your local data stood in for OBS."
        else:
            yield f"Data came from {record['url']} into {folder}."
    urls = (record["url"].rstrip("/") for record in (result.staging.uploads if result.staging else ()))
    for target in dict.fromkeys("the made-up --train_url" if url.startswith(OUR_BUCKET) else url for url in urls):
        played = "" if result.request.backend == "npu" else " (in a scratch folder)"
        yield f"The checkpoint reached {target}{played}."
    if result.rounded and result.rounded.steps and result.rounding:
        if not any(rule.startswith(("fp16-", "loss-scale", "nan", "crash")) for rule in rules):
            yield f"In {result.rounding.name} ({result.precision_mode}), no tensor overflows or vanishes."
    elif result.precision_mode and not result.rounding:
        yield f"The precision mode is {result.precision_mode}, so nothing was rounded."


def limits(result: Result) -> Iterator[str]:
    backend = result.request.backend
    if backend == "npu":
        yield "npumigrate cannot tell whether that npu_bridge reached a device, and has not been tried on one."
        if result.migrated.outcome.events("upload"):
            yield f"Uploads went to a subfolder {UPLOAD_FOLDER}, so that no checkpoint of yours was replaced."
        return
    yield "Nothing ran on an NPU. A CPU cannot show its op coverage, fusion faults, memory or speed."
    if backend == "cpu":
        yield "fp16 and changing shapes were not checked: --backend simulator does that."
    elif result.rounded:
        yield "The rounding covers matrix and convolution work only, and is a forecast."
    stopped = result.migrated.outcome.events("stop")
    if backend == "simulator" and stopped and not first_short_batch(result.migrated):
        yield f"What comes after step {len(result.migrated.steps)}, such as a short last batch, was not seen."


def conclusion(result: Result) -> str:
    counts = Counter(finding.severity for finding in result.findings)
    steps = plural(len(result.migrated.steps), "step")
    warnings = f", with {plural(counts['warning'], 'warning')}" if counts["warning"] else ""
    if result.verdict == "fail":
        rules = dict.fromkeys(finding.rule for finding in result.findings if finding.severity == "error")
        return ", ".join(rules)
    if result.verdict == "inconclusive":
        return ", ".join(dict.fromkeys(found.rule for found in result.findings if found.severity == "inconclusive"))
    if result.agreement == "not-compared":
        return f"It trains for {steps}{warnings}. It was not compared with an original."
    if result.agreement == "different":
        return f"It trains as the original does, up to the dropped batch{warnings}."
    return f"It trains as the original does for {steps}{warnings}."
