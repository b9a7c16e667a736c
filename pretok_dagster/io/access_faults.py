"""The errors of disks, servers and their clients, in words that say what to do."""

import re
import traceback
from typing import NoReturn

from pretok_dagster.core.safe_text import redact
from pretok_dagster.io.retries import causes, http_status, is_transient, service_code

GIVE_S3_KEYS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or `key` and `secret` under `storage_options.s3`."
_LOG_IN_TO_GCS = (
    "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS or `token` under "
    "`storage_options.gs`."
)
_LOG_IN_TO_AZURE = (
    "Set `account_key`, `sas_token` or `connection_string` under `storage_options.abfs` (or `.abfss` or `.az`, as the "
    "URL begins). Or run `az login`, and set `anon: false` there."
)
_LOG_IN_TO_HUB = (
    "For a gated or private dataset, run `hf auth login` or set HF_TOKEN. Another `endpoint` needs its own `token` "
    "under `storage_options.hf`."
)
_HOW_TO_LOG_IN = {
    "huggingface_hub": _LOG_IN_TO_HUB,
    "gcsfs": _LOG_IN_TO_GCS,
    "google": _LOG_IN_TO_GCS,
    "adlfs": _LOG_IN_TO_AZURE,
    "azure": _LOG_IN_TO_AZURE,
}
_CLIENTS = {"aiohttp", "aiobotocore", "botocore", "fsspec", "httpx", "httpx2", "s3fs", *_HOW_TO_LOG_IN}
_PATH_OF_URL = re.compile(r"(://[^/\s]*)/[^\s'\"]+")
"""It may hold a variable's value, and the message has named the file already."""
_LOGIN_FAULTS = {"ClientAuthenticationError", "CredentialUnavailableError", "DefaultCredentialsError", "RefreshError"}
"""Those of Azure's and Google's clients that come before any answer of the storage service."""


def is_access_fault(error: BaseException) -> bool:
    """Whether a disk, a server or the way to it is at fault. The clients' errors are not all `OSError`s."""
    # gcsfs reports a 400, such as for a bucket whose requester pays, as a plain ValueError.
    is_bad_request = isinstance(error, ValueError) and _package_behind(error) == "gcsfs"
    return isinstance(error, OSError) or is_bad_request or type(error).__module__.partition(".")[0] in _CLIENTS


def explain_access_fault(error: BaseException) -> str:
    """What went wrong and what to do, with no secret. Reads on after "FILE: "."""
    chain = list(causes(error))
    status = next(filter(None, map(http_status, chain)), None)
    code = next(filter(None, map(service_code, chain)), None)
    named = f" ({code})" if code and not code.isdecimal() else ""
    cause = chain[-1]
    if type(cause).__name__ == "NoCredentialsError":
        return f"there are no credentials. {GIVE_S3_KEYS} For a public bucket, set `anon: true` there."
    if code in ("NoSuchBucket", "ContainerNotFound"):
        return "there is no such bucket. Create it, or check its name and the endpoint."
    if status in (401, 403) or _is_denial(error):
        how = next(filter(None, (_HOW_TO_LOG_IN.get(_package_behind(one)) for one in chain)), "")
        return f"access is denied{named}. Check the permissions or, for a URL, the credentials. {how}".rstrip()
    if status == 404 or isinstance(cause, FileNotFoundError):
        return "there is no such file. Check the path; if the file was just removed, run the build again."
    if status == 429:
        return (
            f"the server answered 429{named}, as it limits how many requests it takes. Log in, if that raises the "
            "limit, or use fewer workers, and run again."
        )
    if any(isinstance(one, TimeoutError) for one in chain):
        return "the server did not answer in time. Check the address and the connection, and run again."
    if status and status >= 500:
        return f"the server answered {status}{named}. The fault is on its side, so run again later."
    said = f"the server answered {status}{named}" if status else getattr(cause, "strerror", None) or str(cause)
    advice = "Check the path" if isinstance(cause, OSError) and error is cause else "Check the address"
    if is_transient(error):
        advice = "Check the address and the connection"
    said = _PATH_OF_URL.sub(r"\1/…", redact(said or type(cause).__name__))
    return f"{' '.join(said.split()).rstrip('.')}. {advice}, and run again."


def raise_alone(error: Exception) -> NoReturn:
    """`from None` only hides the client's error, which may quote a signed URL. Dagster and Dask would still keep it."""
    try:
        raise error from None
    finally:
        error.__context__ = None


def _is_denial(error: BaseException) -> bool:
    # gcsfs reports a 403 as a plain OSError.
    is_forbidden = type(error) is OSError and str(error).startswith("Forbidden: ")
    return is_forbidden or isinstance(error, PermissionError) or type(error).__name__ in _LOGIN_FAULTS


def _package_behind(error: BaseException) -> str:
    """The one that defines the error or, for one of Python's own, the one that raised it."""
    module = type(error).__module__
    if module == "builtins" and error.__traceback__:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        module = frame.f_globals.get("__name__", "")
    return module.partition(".")[0]
