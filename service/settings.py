"""The service's settings. Each is a flag of `oodgate serve` and an `OODGATE_` variable."""

from pathlib import Path

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from oodgate import Limits
from oodgate.runtime import Device

_PREFIX = "OODGATE_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    bundle: Path = Path(__file__).parents[1] / "bundle"  # where a bento has it
    device: Device = Device.AUTO
    workers: PositiveInt = 1
    threads: NonNegativeInt = 0
    max_bytes: PositiveInt = Limits().max_bytes
    max_pixels: PositiveInt = Limits().max_pixels
    max_files: PositiveInt = 256
    upload_timeout: PositiveFloat = 60

    @property
    def limits(self) -> Limits:
        return Limits(max_bytes=self.max_bytes, max_pixels=self.max_pixels)

    def environment(self) -> dict[str, str]:
        """These settings as the workers read them."""
        return {f"{_PREFIX}{name.upper()}": str(value) for name, value in self}
