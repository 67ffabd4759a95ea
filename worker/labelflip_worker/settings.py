"""The LABELFLIP_* environment variables. docs/deployment.md lists them."""

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from labelflip.options import Limits
from labelflip_worker.errors import SetupError


class ServiceLimits(Limits):
    """The most that the service takes on."""

    max_request_bytes: PositiveInt = 8 * 2**20
    """The size of a request body that is not an upload."""
    max_job_seconds: PositiveFloat = 3600
    """How long one attempt at a job may compute."""
    max_attempts: PositiveInt = 3
    """How often a job may lose its process before it fails."""
    max_unfinished_jobs: PositiveInt = 1000
    """How many jobs a tenant may have queued or running."""
    max_requests: PositiveInt = 256
    """How many requests one API process holds open."""
    max_table_requests: PositiveInt = 64
    """How many of those may be uploads, job submissions and downloads."""
    max_wait_seconds: PositiveInt = 300
    """The longest that `Prefer: wait` holds an answer."""
    max_stall_seconds: PositiveFloat = 60
    """How long a request body may go without a byte arriving."""


class Settings(BaseSettings, ServiceLimits):
    model_config = SettingsConfigDict(
        env_prefix="LABELFLIP_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    data_dir: Path = Path("labelflip-data")
    database_url: SecretStr | None = None
    storage_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    api_keys: SecretStr | None = None
    metrics_tenant: str | None = None
    request_processes: PositiveInt = 4
    local_workers: PositiveInt = 2
    lease_seconds: PositiveFloat = 15
    shutdown_seconds: float = Field(default=5, ge=0)
    retention_days: PositiveFloat | None = None
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    @property
    def limits(self) -> ServiceLimits:
        return ServiceLimits(**{name: getattr(self, name) for name in ServiceLimits.model_fields})


def load_settings() -> Settings:
    """The settings in the environment, or a SetupError that names the wrong ones."""
    try:
        return Settings()
    except ValidationError as error:
        faults = [f"LABELFLIP_{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors()]
        raise SetupError("bad_settings", "; ".join(faults)) from None
