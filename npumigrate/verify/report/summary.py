"""A verification in words: what was compared, which checks passed, and what it cannot show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from npumigrate.execution import events
from npumigrate.execution.report_parts import describe_config, short_path
from npumigrate.simulator.probes.transfers import UPLOAD_FOLDER
from npumigrate.terminal import listed, plural
from npumigrate.verify.checks.loops import passed_loop_checks
from npumigrate.verify.job_arguments import OUR_BUCKET
from npumigrate.verify.placement import report as placement
from npumigrate.verify.result import VerifyResult
from npumigrate.verify.transfers import UPLOAD

_DOWNLOADS_SHOWN = 3
# A share of the loss.
_NOTICEABLE_GAP = 0.1


def set_up(result: VerifyResult) -> Iterator[tuple[str, str]]:
    request = result.request
    versions, original = request.versions, request.versions.original
    if original is None:
        yield "Reference", "none"
    else:
        names = {"script": "your script", "file": original.name, "git": f"commit {original.name}"}
        reference = names[original.kind]
        if result.conversions:
            files = listed([file.name for file in result.conversions])
            rules = ", ".join(sorted({rule for rules in result.conversions.values() for rule in rules}))
            reference = f"a scratch copy of {reference}, with old code converted in {files} ({rules})"
        yield "Reference", reference
    changed = ", ".join(file.path.name for file in versions.rewrites if file.status == "changed")
    yield "Migrated", f"a scratch copy, with {changed} rewritten" if changed else "your script as it is"
    backends = {"cpu": "CPU", "simulator": "npumigrate's CPU simulator", "npu": "the installed npu_bridge"}
    ranks = f", {request.ranks} ranks" if request.ranks > 1 else ""
    yield "Backend", f"{backends[request.backend]}, {request.runtime.description}{ranks}"


def passed_checks(result: VerifyResult) -> Iterator[str]:
    yield from _agreement(result)
    yield from passed_loop_checks(result.migrated, result.reference)
    yield from _sessions(result)
    yield from _job(result)
    yield from _staging(result)
    yield from _precision(result)
    if result.placement and result.placement.training_step == "device":
        yield placement.summary(result.placement)


def open_checks(result: VerifyResult) -> Iterator[str]:
    """The checks that did not pass, and have a line in the summary all the same."""
    if result.placement and result.placement.training_step != "device":
        yield placement.summary(result.placement)


def _agreement(result: VerifyResult) -> Iterator[str]:
    weights = plural(len(result.migrated.final_weights), "weight tensor")
    if result.agreement == "identical":
        yield f"Losses, fetched values and {weights} agree bit for bit."
    elif result.agreement == "within-tolerance" and result.divergence:
        features = ", ".join(record["feature"] for record in result.migrated.outcome.events(events.INEXACT))
        reason = f" (for {features})" if features and result.request.tolerance is None else ""
        first = result.divergence.first
        where = f"{first.name}, at step {first.step}"
        yield f"Results agree within {result.tolerance:g}{reason}. The first difference is in {where}."


def _sessions(result: VerifyResult) -> Iterator[str]:
    faulty = {finding.where for finding in result.findings if finding.severity == "error"}
    configs = Counter(
        describe_config(session)
        for session in result.migrated.outcome.sessions
        if session.ran and session.on_npu and session.where not in faulty
    )
    for config, count in configs.items():
        yield f"{plural(count, 'session')} with {config}."


def _job(result: VerifyResult) -> Iterator[str]:
    job, count = result.job, result.request.ranks
    if job is None:
        return
    sentences = {
        "equal-weights": f"The {count} ranks end with the same weights.",
        "equal-steps": f"Each rank takes {plural(job.steps, 'step')}.",
        "different-samples": "In every step, each rank trains on other samples.",
        "one-saver": "Only rank 0 saves.",
        "same-update": (
            f"The update is that of one process that averages the {count} batches "
            f"({plural(len(job.replayed), 'step')} repeated)."
        ),
    }
    yield from (sentences[name] for name in job.shown)


def _staging(result: VerifyResult) -> Iterator[str]:
    downloads = result.staging.downloads
    for download in downloads[:_DOWNLOADS_SHOWN]:
        folder = short_path(download["local"])
        if download["assumed"]:
            yield f"A job copies its data from OBS to {folder}, where the script reads it. Local data was used here."
        else:
            yield f"Data came from {download['url']} into {folder}."
    if len(downloads) > _DOWNLOADS_SHOWN:
        yield f"The script also read {plural(len(downloads) - _DOWNLOADS_SHOWN, 'more download')}."
    urls = [upload["url"].rstrip("/") for upload in result.staging.uploads]
    targets = ["the made-up --train_url" if url.startswith(OUR_BUCKET) else url for url in urls]
    remark = "" if result.request.backend == "npu" else " (in a scratch folder)"
    for target in dict.fromkeys(targets):
        yield f"The checkpoint reached {target}{remark}."


def _precision(result: VerifyResult) -> Iterator[str]:
    rules = {finding.rule for finding in result.findings}
    if result.rounded and result.rounded.steps and result.rounding:
        if not any(rule.startswith(("fp16-", "loss-scale", "nan", "crash")) for rule in rules):
            passed = f"In {result.rounding.name} ({result.precision_mode}), no tensor overflows or vanishes."
            yield passed + _about_loss_gap(result)
    elif result.precision_mode and not result.rounding:
        yield f"The precision mode is {result.precision_mode}, so nothing was rounded."


def _about_loss_gap(result: VerifyResult) -> str:
    """Explain a gap that the table shows, although the checks found no drift."""
    rounded_curves = result.curves_in(result.rounded)
    for loss in result.migrated.losses:
        exact, rounded = loss.curve, rounded_curves.get(loss, {})
        step = max(exact.keys() & rounded.keys(), default=None)
        if step is not None and abs(rounded[step] - exact[step]) > _NOTICEABLE_GAP * abs(exact[step]):
            return (
                f" At step {step}, {loss.label} is {rounded[step]:.5g} and not {exact[step]:.5g}. "
                "No steady drift was found, and a sensitive net takes another path after any small error. "
                "Compare the final accuracy on the device."
            )
    return ""


def limits(result: VerifyResult) -> Iterator[str]:
    backend = result.request.backend
    if backend == "npu":
        yield "npumigrate cannot tell whether that npu_bridge reached a device, and has not been tried on one."
        if result.migrated.outcome.events(UPLOAD):
            yield f"Uploads went to a subfolder {UPLOAD_FOLDER}, so that no checkpoint of yours was replaced."
        return
    yield "Nothing ran on an NPU. A CPU cannot show whether each op compiles, fusion faults, memory or speed."
    if backend == "cpu":
        yield "fp16, placement and changing shapes were not checked: --backend simulator does that."
    elif result.rounded:
        yield "The rounding covers matrix and convolution work only, and is a forecast."
    if result.placement:
        yield from placement.limits(result.placement, result.request.runtime.kind)
    stopped = result.migrated.outcome.events(events.STOP)
    if backend == "simulator" and stopped and not result.migrated.has_changing_shapes:
        yield f"What comes after step {len(result.migrated.steps)}, such as a short last batch, was not seen."


def _rule_names(result: VerifyResult, severity: str) -> str:
    return ", ".join(dict.fromkeys(finding.rule for finding in result.findings if finding.severity == severity))


def conclusion(result: VerifyResult) -> str:
    counts = Counter(finding.severity for finding in result.findings)
    steps = plural(result.migrated.last_step, "step")
    warnings = f", with {plural(counts['warning'], 'warning')}" if counts["warning"] else ""
    if result.placement and result.placement.training_step == "error":
        warnings += ", but by this op list an NPU would refuse the step"
    if result.verdict == "fail":
        return _rule_names(result, "error")
    if result.verdict == "inconclusive":
        return _rule_names(result, "inconclusive")
    if result.agreement == "not-compared":
        return f"It trains for {steps}{warnings}. It was not compared with an original."
    if result.agreement == "different":
        return f"It trains as the original does, up to the dropped batch{warnings}."
    return f"It trains as the original does for {steps}{warnings}."
