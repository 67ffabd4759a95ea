"""Fills the front page's templates, which build on the report's."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import ChoiceLoader, PackageLoader

from labelflip.report.page import CONTENT_SECURITY_POLICY, TEMPLATES
from labelflip.wire import ProblemDocument, job_links

HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY.replace("form-action 'none'", "form-action 'self'")
    + "; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",  # With none at all, a form's Origin would be null.
}

_LOADERS = [PackageLoader("labelflip_service.http.front"), PackageLoader("labelflip.report")]
_TEMPLATES = TEMPLATES.overlay(loader=ChoiceLoader(_LOADERS))
_TEMPLATES.globals = _TEMPLATES.globals | {
    "moment": lambda seconds: datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC"),
    "from_json": json.loads,
    "job_links": job_links,
}


def page(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    """The page that a template makes of these variables."""
    is_signed_in = bool(request.app.state.service.keys and getattr(request.state, "tenant", None))
    html = _TEMPLATES.get_template(template).render({"problem": None, "is_signed_in": is_signed_in} | context)
    return HTMLResponse(html, status, HEADERS)


def see(path: str) -> RedirectResponse:
    """Sends the browser on, so that reloading does not repeat a form."""
    return RedirectResponse(path, 303)


def wants_page(request: Request) -> bool:
    """Whether a person is asking. A program with a key that asks for a report still gets JSON errors."""
    accepted = request.headers.get("accept", "")
    is_browser = "application/xhtml+xml" in accepted or "authorization" not in request.headers
    return request.scope["path"] == "/" or ("text/html" in accepted and is_browser)


def problem_page(request: Request, problem: ProblemDocument, headers: Mapping[str, str]) -> HTMLResponse:
    """An error as a page. Without a key, that is the form to sign in with."""
    if problem.status == 401:
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        wanted = path + f"?{query}" * bool(query) if request.method == "GET" else "/"
        response = page(request, "sign_in.html", 200 if path == "/" else 401, wanted=wanted)
    else:
        response = page(request, "problem.html", problem.status, document=problem)
    response.headers.update(headers)
    return response
