"""The FastAPI application. `serve` gives it its running parts, as `app.state.service`."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from labelflip.wire import ProblemDocument
from labelflip_service.http.errors import add_problem_handlers
from labelflip_service.http.front import home
from labelflip_service.http.front import jobs as job_pages
from labelflip_service.http.front import reviews as review_pages
from labelflip_service.http.gate import DOCS_ASSETS, Gate
from labelflip_service.http.routes import (
    batches,
    datasets,
    jobs,
    label_studio,
    operations,
    rankings,
    reports,
    reviews,
)

DESCRIPTION = """
Ranks the training labels to correct so that a model treats groups fairly.

Upload a table to `/v1/datasets`, start a job on it at `/v1/jobs`, then read its ranking or download the
corrected table. To have people check the labels, start a review at `/v1/reviews`.
The [front page](/) does the same in a browser. Every error is an `application/problem+json` document.
"""


def create_app() -> FastAPI:
    """The application with all its routes, not yet connected to a store."""
    app = FastAPIOffline(
        title="labelflip",
        version=version("labelflip"),
        description=DESCRIPTION,
        redoc_url=None,
        static_url=DOCS_ASSETS,
        swagger_ui_parameters={"validatorUrl": None},  # Or the page sends the schema's address elsewhere.
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        # Traces would carry exception messages, which can quote cells.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    for routes in (datasets, jobs, rankings, reviews, batches, reports, label_studio, operations):
        app.include_router(routes.router)
    for router in (operations.probes, home.router, job_pages.router, review_pages.router):
        app.include_router(router)
    add_problem_handlers(app)
    app.add_middleware(Gate)
    _amend_schema(app)
    return app


def _amend_schema(app: FastAPI) -> None:
    """Routes name the problem document by hand, as FastAPI would also list it under application/json."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        schema = generate()
        problem = ProblemDocument.model_json_schema(ref_template="#/components/schemas/{model}")
        schema["components"]["schemas"] |= problem.pop("$defs") | {"ProblemDocument": problem}
        # A generated client cannot tell two media types apart, so it is shown only ranking.csv for CSV.
        paged = schema["paths"]["/v1/jobs/{job_id}/ranking"]["get"]
        paged["parameters"] = [
            each for each in paged["parameters"] if each["name"] not in ("format", "spreadsheet")
        ]
        return schema

    app.openapi = openapi  # type: ignore[method-assign]
