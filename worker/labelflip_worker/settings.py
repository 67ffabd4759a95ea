"""The LABELFLIP_* environment variables. docs/deployment.md lists them."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from labelflip.options import Limits
from labelflip_worker.errors import SetupError

KEY_FILE = "api-key"
_LONGEST = 2e9  # Seconds. The system's timers overflow past this.
Duration = Annotated[float, Field(gt=0, le=_LONGEST)]
# For each address: the schemes that it may have, and an example.
_ADDRESSES = {
    "redis_url": ("redis|rediss|unix", "redis://host:6379/0"),
    "database_url": (
        r"sqlite(\+pysqlite)?|postgres|postgresql(\+psycopg)?",
        "postgresql://user:password@host/db",
    ),
}


class ServiceLimits(Limits):
    """The most that the service takes on."""

    max_cells: PositiveInt = 80_000_000
    """The most cells in a table. Each number in a vector counts as one."""
    max_memory_bytes: PositiveInt = 3 * 2**30
    """How much memory the process that reads a table or computes a job may take."""
    max_request_bytes: PositiveInt = 8 * 2**20
    """The size of a request body that is not an upload."""
    max_job_seconds: Duration = 3600
    """How long one attempt at a job may compute."""
    max_attempts: PositiveInt = 3
    """How often a job may lose its process before it fails."""
    max_unfinished_jobs: PositiveInt = 1000
    """How many jobs a tenant may have queued or running."""
    max_requests: PositiveInt = 256
    """How many requests one API process holds open."""
    max_table_requests: PositiveInt = 64
    """How many of those may be uploads, job submissions and downloads."""
    max_wait_seconds: int = Field(default=300, gt=0, le=_LONGEST)
    """The longest that `Prefer: wait` holds an answer."""
    max_stall_seconds: Duration = 60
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
    lease_seconds: Duration = 15
    shutdown_seconds: float = Field(default=5, ge=0, le=_LONGEST)
    retention_days: Duration | None = None
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    @field_validator(*_ADDRESSES)
    @classmethod
    def _is_address(cls, given: SecretStr | None, field: ValidationInfo) -> SecretStr | None:
        schemes, example = _ADDRESSES[str(field.field_name)]
        if given is None:
            return None
        with suppress(ValueError):  # Its message may quote a password.
            scheme, _, _ = given.get_secret_value().rpartition("://")
            if scheme.startswith("redis"):
                _ = urlsplit(given.get_secret_value()).port
            if re.fullmatch(schemes, scheme.partition("://")[0]):
                return given
        raise ValueError(f"give an address such as {example}")

    @property
    def key_file(self) -> Path:
        """Where the generated key is kept, if there is one."""
        return self.data_dir.absolute() / KEY_FILE

    @property
    def limits(self) -> ServiceLimits:
        return ServiceLimits(**{name: getattr(self, name) for name in ServiceLimits.model_fields})


def load_settings() -> Settings:
    """The settings in the environment, or a SetupError that names the wrong ones."""
    try:
        return Settings()
    except ValidationError as error:
        faults = [
            f"LABELFLIP_{str(item['loc'][0]).upper()}: {item['msg'].removeprefix('Value error, ')}"
            for item in error.errors()
        ]
        raise SetupError("bad_settings", "; ".join(faults)) from None
