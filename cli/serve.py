"""`oodgate serve`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oodgate.runtime import Device
from service.settings import Settings

_DEFAULT = Settings.model_construct()


def _setting(name: str, text: str) -> object:
    return Option(envvar=f"OODGATE_{name}", help=text, case_sensitive=False)


PortOption = Annotated[int, Option(envvar="OODGATE_PORT", min=1, max=65535, help="The port.")]


def serve(
    bundle: Annotated[Path, Argument(envvar="OODGATE_BUNDLE", help="From `oodgate calibrate`.")],
    host: Annotated[str, _setting("HOST", "The address to listen on.")] = "127.0.0.1",
    port: PortOption = 3000,
    workers: Annotated[int, _setting("WORKERS", "Processes.")] = _DEFAULT.workers,
    threads: Annotated[
        int, _setting("THREADS", "For each worker's model; 0 shares out the cores.")
    ] = _DEFAULT.threads,
    device: Annotated[
        Device, _setting("DEVICE", "auto takes CUDA where it works.")
    ] = _DEFAULT.device,
    max_bytes: Annotated[int, _setting("MAX_BYTES", "Of a request.")] = _DEFAULT.max_bytes,
    max_pixels: Annotated[int, _setting("MAX_PIXELS", "Of an image.")] = _DEFAULT.max_pixels,
    max_files: Annotated[int, _setting("MAX_FILES", "Of a batch.")] = _DEFAULT.max_files,
    upload_timeout: Annotated[
        float, _setting("UPLOAD_TIMEOUT", "Seconds that an upload may take.")
    ] = _DEFAULT.upload_timeout,
) -> None:
    """Serve a bundle over HTTP."""
    from service.launch import launch

    settings = Settings(
        bundle=bundle,
        device=device,
        workers=workers,
        threads=threads,
        max_bytes=max_bytes,
        max_pixels=max_pixels,
        max_files=max_files,
        upload_timeout=upload_timeout,
    )
    launch(settings, host, port)
