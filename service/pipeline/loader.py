"""Loading a site's bundles into a worker, without loading again those that it already has."""

import ctypes
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from oodgate import BundleError, Guard, ModelError, OodgateError
from service.pipeline.sender import BySource
from service.settings import Settings
from service.site import ModelSettings, Site, SiteError

logger = logging.getLogger("bentoml.oodgate")


class BundleLoader:
    """Loads the bundle in one folder, on the device and with the limits that the settings name."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._folder = folder
        self._settings = settings

    def load(self) -> Guard:
        settings = self._settings
        guard = Guard.load(
            self._folder,
            device=settings.device,
            threads=settings.threads_per_worker,
            limits=settings.limits,
        )
        if guard.manifest.may_be_unfit:
            logger.warning(
                "The bundle %s may be unfit for use: its model did worse on the images that it was "
                "recalibrated on. Check it with `oodgate evaluate` before you rely on it.",
                guard.bundle_id,
            )
        # Loading makes several copies of the weights, whose memory glibc would keep.
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)
        return guard


class FolderState(NamedTuple):
    """Where a path to a bundle led at one moment, and what was there."""

    target: Path
    files: tuple[tuple[int, int, int], ...]
    """The inode, size and time of each file, so that one still being copied counts as changed."""

    @classmethod
    def of(cls, folder: Path) -> Self:
        with suppress(OSError, RuntimeError):  # the second is for a loop of links
            folder = folder.resolve()  # once, since it may be a link that is being moved
            files = [path.stat() for path in sorted(folder.iterdir())]
            return cls(
                folder, tuple((each.st_ino, each.st_size, each.st_mtime_ns) for each in files)
            )
        return cls(folder, ())


class LoadedModel(NamedTuple):
    """The guards of one model's bundles."""

    guard: Guard
    source_guards: Mapping[str, Guard]
    shadow_guard: Guard | None


class LoadedSite(NamedTuple):
    """A site, with the guards of each of its models."""

    site: Site
    models: Mapping[str, LoadedModel]


class _GuardKey(NamedTuple):
    """What a guard was loaded from, and for what. No two models share one."""

    folder: FolderState
    model: str
    is_shadow: bool


class SiteLoader:
    """Loads all the bundles of a site, or none. It keeps the last site's guards for the next."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._guards: dict[_GuardKey, Guard] = {}

    def load(
        self, site: Site, folders: Mapping[Path, FolderState], *, needs_shadows: bool = True
    ) -> LoadedSite:
        """Return the site with its guards, or raise an error that names the key at fault.

        `folders` has the state of each folder that the site names. Without `needs_shadows`, a
        shadow that cannot be loaded is only reported, and left out.
        """
        guards: dict[_GuardKey, Guard] = {}

        def load_model(name: str, model: ModelSettings) -> LoadedModel:
            def load_guard(role: str, folder: Path) -> Guard:
                key = _GuardKey(folders[folder], name, is_shadow=role == "shadow")
                if key not in guards:
                    guards[key] = self._guards.get(key) or self._load(f"models.{name}.{role}", key)
                return guards[key]

            guard, source_guards, shadow_guard = load_guard("bundle", model.bundle), {}, None
            for source, folder in model.sources.items():
                source_guards[source] = own = load_guard(f"sources.{source}", folder)
                self._check_interchangeable(f"models.{name}.sources.{source}", own, guard)
            try:
                shadow_guard = load_guard("shadow", model.shadow) if model.shadow else None
            except OodgateError as error:
                if needs_shadows:
                    raise
                logger.error("This worker runs without a shadow: %s", error)
            return LoadedModel(guard, BySource(source_guards), shadow_guard)

        models = {name: load_model(name, model) for name, model in site.models.items()}
        self._guards = guards
        return LoadedSite(site, models)

    def _load(self, site_key: str, key: _GuardKey) -> Guard:
        settings = self._settings
        if key.is_shadow:  # ONNX Runtime's own threads would not have the shadow's low priority
            settings = settings.model_copy(update={"threads": 1})
        try:
            return BundleLoader(key.folder.target, settings).load()
        except (BundleError, ModelError) as error:
            if settings.site_file:
                raise SiteError(f"{settings.site_file}: {site_key}: {error}") from error
            if key.folder.target.is_file():
                raise BundleError(f"{error}. A site file's name must end in .toml") from error
            raise

    def _check_interchangeable(self, site_key: str, guard: Guard, model_guard: Guard) -> None:
        """Raise unless a caller can send the same files to both guards, and read the same reply."""
        found, expected = _describe_interface(guard), _describe_interface(model_guard)
        for aspect, value in found.items():
            if value != expected[aspect]:
                raise SiteError(
                    f"{self._settings.site_file}: {site_key}: a source's bundle must have the "
                    f"{aspect} of the model's, {expected[aspect]!s:.200}, and this one has "
                    f"{value!s:.200}; serve it as a model of its own"
                )


def _describe_interface(guard: Guard) -> dict[str, object]:
    return {
        "task": guard.manifest.task.value,
        "classes": list(guard.manifest.classes),
        "input": "whole stacks" if guard.takes_stacks else "single pictures",
    }
