"""Operator settings. Each field is read from the environment variable `HYPERFILL_` + its name in upper case."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from app.errors import StartupError

MEGABYTE = 2**20


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HYPERFILL_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr = SecretStr("sqlite:///hyperfill.db")
    api_key: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    database_wait_seconds: float = Field(default=30, ge=0)

    api_preload: bool = True
    workers: NonNegativeInt = 1
    worker_threads: PositiveInt | None = None
    worker_preload: bool = False
    worker_nice: int = Field(default=10, ge=0, le=19)
    worker_timeout_seconds: PositiveFloat = 20
    readers: PositiveInt = 2

    max_upload_mb: PositiveFloat = 256
    max_request_mb: PositiveFloat = 32
    max_hyperedges: PositiveInt = 5_000_000
    max_hyperedge_size: PositiveInt = 100_000
    max_feature_width: PositiveInt = 100_000
    max_json_depth: PositiveInt = 64
    max_candidates: PositiveInt = 100_000
    max_queued_jobs: PositiveInt = 100
    max_hidden_size: PositiveInt = 2048
    max_heads: PositiveInt = 32
    max_epochs: PositiveInt = 100_000
    max_cache_mb: PositiveFloat = 2048

    @field_validator("log_level", mode="before")
    @classmethod
    def _normalise_log_level(cls, level: str) -> str:
        return level.lower()


def load_settings() -> Settings:
    """Read the settings from the environment. Raise `StartupError` naming each invalid variable."""
    try:
        return Settings()
    except ValidationError as error:
        messages = (f"HYPERFILL_{str(detail['loc'][0]).upper()}: {detail['msg']}" for detail in error.errors())
        raise StartupError("; ".join(messages)) from None
