"""Settings, read from TRADEOFF_* environment variables."""

from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tradeoff.models.errors import InputError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TRADEOFF_", env_ignore_empty=True)

    database_url: str = Field("sqlite:///tradeoff-data/tradeoff.db", repr=False)
    admin_token: SecretStr | None = None
    cors_origins: Annotated[list[str], NoDecode] = []
    public_url: str | None = None
    joins_per_minute: int = Field(3000, ge=1)
    log_level: Literal["info", "warning", "error"] = "warning"
    fit_workers: int = Field(1, ge=0)
    queued_fits: int = Field(100, ge=1)

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _parse_origins(cls, value: Any) -> Any:
        origins = value.split(",") if isinstance(value, str) else value
        return [origin.strip().rstrip("/") for origin in origins]


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(first_error["msg"], f"TRADEOFF_{first_error['loc'][0]}".upper()) from None
