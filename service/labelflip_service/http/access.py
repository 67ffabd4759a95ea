"""Who may call, and as which tenant."""

import hashlib
import hmac
import ipaddress
import os
import re
import secrets
import time
from pathlib import Path

from fastapi import Request
from starlette.datastructures import Headers

from labelflip_service.http.errors import HttpError
from labelflip_worker.errors import SetupError
from labelflip_worker.logs import log_event
from labelflip_worker.scratch import locked
from labelflip_worker.settings import KEY_FILE, Settings

DEFAULT_TENANT = "default"
SIGN_IN, COOKIE, SESSION_SECONDS = "/sign-in", "labelflip_session", 12 * 3600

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


def identify(keys: Keys, request: Request, *, public: bool) -> str | None:
    """The caller's tenant. A `public` page holds nobody's data, and has none."""
    headers = request.headers
    if not keys:
        _require_local_caller(headers)
    if public and request.scope["path"] != SIGN_IN:  # A link to /docs may stand on any site.
        return None
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    has_key = scheme.lower() == "bearer"  # Any other scheme is a proxy's business.
    if has_key and (tenant := keys.get(_digest(secret.strip()))):
        return tenant
    tenant = _signed_in(keys, request.cookies.get(COOKIE, "")) if keys else DEFAULT_TENANT
    if not public and (tenant is None or (keys and has_key)):
        raise HttpError(
            401,
            "unauthorized",
            "Send a valid API key as `Authorization: Bearer KEY`. The server's keys are in "
            f"LABELFLIP_API_KEYS or, if that is not set, in the file {KEY_FILE} in its data folder.",
            {"WWW-Authenticate": "Bearer"},
        )
    if _is_another_sites(request):  # A browser sends its cookie, or reaches loopback, for any page that asks.
        code = "other_site" if keys else "not_local"
        raise HttpError(403, code, "The request was refused because another site's page sent it.")
    return None if public else tenant


def start_session(keys: Keys, secret: str) -> str | None:
    """A cookie for this key's tenant, if it is a key. It does not reveal the key, and dies with it."""
    digest = _digest(secret.strip())
    return _signed(digest, str(int(time.time()) + SESSION_SECONDS)) if digest in keys else None


def _signed_in(keys: Keys, cookie: str) -> str | None:
    if (
        not re.fullmatch(r"[0-9]{1,12}\.[0-9a-f]{64}", cookie)
        or int(end := cookie.partition(".")[0]) < time.time()
    ):
        return None
    return next(
        (name for digest, name in keys.items() if hmac.compare_digest(_signed(digest, end), cookie)), None
    )


def _signed(digest: bytes, end: str) -> str:
    return f"{end}.{hmac.new(digest, end.encode(), 'sha256').hexdigest()}"


def _is_another_sites(request: Request) -> bool:
    """A link that a person follows is not: it changes nothing, and the page that held it sees no answer."""
    headers = request.headers
    if request.method == "GET" and headers.get("sec-fetch-dest") == "document":
        return False
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _require_local_caller(headers: Headers) -> None:
    """Loopback is not enough: a rebound DNS name or a proxy can reach it for a stranger."""
    if not _is_loopback(re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")):
        cause = "its Host header is not a loopback name"
    elif "forwarded" in headers or "x-forwarded-for" in headers:
        cause = "it came through a proxy"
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
