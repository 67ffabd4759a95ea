"""Who may call, and as which tenant."""

import hashlib
import ipaddress
import os
import re
import secrets
from pathlib import Path

from starlette.datastructures import Headers

from labelflip_service.http.errors import HttpError
from labelflip_worker.errors import SetupError
from labelflip_worker.logs import log_event
from labelflip_worker.scratch import locked
from labelflip_worker.settings import KEY_FILE, Settings

DEFAULT_TENANT = "default"

# Tenants by the digest of their secret, so that a lookup's timing says nothing about any secret.
Keys = dict[bytes, str]


def load_keys(settings: Settings, host: str) -> Keys:
    """The configured keys, or else a stored one. Only a service that listens on loopback may have none."""
    if settings.api_keys is not None:
        return parse_keys(settings.api_keys.get_secret_value())
    if _is_loopback(host):
        return {}
    if settings.database_url and not settings.database_url.get_secret_value().startswith("sqlite"):
        raise SetupError(
            "keys_required",
            "Set LABELFLIP_API_KEYS, as in default:SECRET. Replicas that share a database but no folder "
            "would each make a different key.",
        )
    path = settings.key_file
    secret = _stored_secret(path)
    log_event(f"Requests need `Authorization: Bearer KEY`. Read the key with: cat {path}")
    return {_digest(secret): DEFAULT_TENANT}


def parse_keys(text: str) -> Keys:
    """The keys in LABELFLIP_API_KEYS, which holds `tenant:secret` pairs."""
    keys: Keys = {}
    for position, pair in enumerate(text.strip().removesuffix(",").split(","), start=1):
        name, _, secret = (part.strip() for part in pair.partition(":"))
        if not name or not re.fullmatch(r"[!-~]+", secret):
            raise SetupError(
                "bad_keys",
                f"Entry {position} of LABELFLIP_API_KEYS is not name:secret. Separate entries with commas, "
                "and use only visible ASCII characters in a secret.",
            )
        if keys.setdefault(_digest(secret), name) != name:
            raise SetupError(
                "bad_keys", f"Entry {position} of LABELFLIP_API_KEYS has another tenant's secret."
            )
    return keys


def identify(keys: Keys, headers: Headers, *, public: bool) -> str | None:
    """The caller's tenant. A `public` page holds nobody's data, and has none."""
    if not keys:
        _require_local_caller(headers, public)
    if public:
        return None
    if not keys:
        return DEFAULT_TENANT
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (tenant := keys.get(_digest(secret.strip()))):
        return tenant
    raise HttpError(
        401,
        "unauthorized",
        "Send a valid API key as `Authorization: Bearer KEY`. The server's keys are in LABELFLIP_API_KEYS "
        f"or, if that is not set, in the file {KEY_FILE} in its data folder.",
        {"WWW-Authenticate": "Bearer"},
    )


def _require_local_caller(headers: Headers, public: bool) -> None:
    """Loopback is not enough: a web page, a rebound DNS name or a proxy can reach it for a stranger."""
    host = headers.get("host", "")
    if not _is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
        cause = "its Host header is not a loopback name"
    elif "forwarded" in headers or "x-forwarded-for" in headers:
        cause = "it came through a proxy"
    elif public:  # A link to /docs may stand on any site.
        return
    elif headers.get("origin", f"http://{host}") != f"http://{host}" or headers.get("sec-fetch-site") in (
        "cross-site",
        "same-site",
    ):
        cause = "another site's page sent it"
    else:
        return
    raise HttpError(
        403,
        "not_local",
        f"The request was refused because {cause}. Without a key the service answers only its own machine; "
        "set LABELFLIP_API_KEYS to serve others.",
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _stored_secret(path: Path) -> str:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(path.parent):
        path.touch(mode=0o600)
        if not path.read_text().strip():
            with path.open("w") as file:
                file.write(secrets.token_urlsafe(32) + "\n")
                file.flush()
                os.fsync(file.fileno())
        return path.read_text().strip()


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
