"""What to do about each error that ModelArts or OBS documents."""

from __future__ import annotations

NAME_TAKEN = "ModelArts.2751"
NO_LOG_YET = "ModelArts.2818"

_CODE_FOLDER = (
    "ModelArts cannot use the code folder or its boot file. Check that the bucket is in the job's region and not "
    "encrypted, and that ModelArts has an agency for OBS (console: ModelArts, Permission Management)."
)
_FLAVOUR = "This flavour cannot be used here. Choose another with --flavor or --devices, or check --pool."
_KEYS = "Check the keys and the project id, and that this computer's clock is right. Temporary keys expire."

_BY_CODE = {
    NAME_TAKEN: "A job of this name exists. Submit again: each job gets a new name.",
    **{f"ModelArts.{number}": _CODE_FOLDER for number in range(2757, 2762)},
    "ModelArts.2763": _FLAVOUR,
    "ModelArts.2775": "There is no such job in this region and project. `npumigrate job list` shows the jobs.",
    "ModelArts.2780": "ModelArts does not have this engine. Leave --engine out, or name an image with --image.",
    "ModelArts.2781": _FLAVOUR,
    "ModelArts.2791": "ModelArts cannot use an OBS path of the job. Check --obs, and that the bucket is in its region.",
    "ModelArts.2815": "Your quota is used up. Stop or delete some jobs, or ask Huawei Cloud for a larger quota.",
    NO_LOG_YET: "The job has no log yet. Try again once it runs.",
    "ModelArts.2832": "This engine has been withdrawn. Choose another with --engine, or an image with --image.",
    "NoSuchBucket": "There is no such bucket. Create it in the job's region, without encryption.",
    "InvalidAccessKeyId": f"OBS does not know the access key. {_KEYS}",
    "SignatureDoesNotMatch": f"OBS does not accept the secret key. {_KEYS}",
    "RequestTimeTooSkewed": "This computer's clock is wrong. Set it, and try again.",
}
_BY_STATUS = {
    401: f"The keys were refused. {_KEYS}",
    403: "These keys lack the right to do this. They need modelarts:trainJob:create, get and list, and the bucket.",
    404: "It was not found. Check the name, the region and the endpoint.",
    429: "There were too many requests. Try again in a minute.",
}


def explained(service: str, status: int, code: str | None, message: str | None) -> str:
    """What to do, and then what the service said."""
    if 300 <= status < 400:
        advice = "The request was sent on to another address, which is not followed. Check the region and the endpoint."
    elif status >= 500:
        advice = f"{service} has a fault of its own. Try again later."
    else:
        advice = _BY_CODE.get(code or "") or _BY_STATUS.get(status) or f"{service} refused the request."
    said = ": ".join(part for part in (f"{service} answered {status}", code, message) if part)
    return f"{advice} ({said})"
