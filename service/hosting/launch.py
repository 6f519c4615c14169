"""Starting the service from `oodgate serve`."""

import os
import socket
from pathlib import Path
from tempfile import TemporaryDirectory

from oodgate import SetupError
from oodgate.allocator import REUSE_MEMORY
from service.settings import Host, Settings

_SHARED_MEMORY = "/dev/shm"  # a folder that Linux keeps in memory


def launch(settings: Settings, host: str, port: int) -> None:
    """Serve until a signal stops the service. Raises if the bundle or the port cannot be used."""
    address = free_address(host, port)
    settings = _with_absolute_paths(settings)
    if settings.checks_host_header(address) and Host.parse(host):
        allowed_hosts = f"{settings.allowed_hosts or ''},{host}:{port}"
        settings = settings.model_copy(update={"allowed_hosts": allowed_hosts})

    # The workers keep their counters in files under BentoML's home, which two servers cannot share.
    # The files are memory-mapped, so on a full disk a new series would kill a worker with SIGBUS.
    parent = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None
    with TemporaryDirectory(prefix="oodgate-", dir=parent) as home:
        os.environ.update(REUSE_MEMORY | dict(os.environ))  # the operator's own values win
        os.environ.update(settings.as_variables(), BENTOML_HOME=home)
        import bentoml  # only here, since it reads BENTOML_HOME as it loads

        service = bentoml.load("service.bento:Oodgate", working_dir=str(Path(__file__).parents[2]))
        assert isinstance(service, bentoml.Service)
        service.serve_http(host=address, port=port)


def free_address(host: str, port: int) -> str:
    """Return the host's IP address, or raise `SetupError` if the port cannot be opened there.

    BentoML accepts only an address, and no host name.
    """
    try:
        family, *_, address = min(socket.getaddrinfo(host, port))  # IPv4 sorts first
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise SetupError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    return str(address[0])


def _with_absolute_paths(settings: Settings) -> Settings:
    """Return the settings with absolute paths, since the workers run in another folder.

    A symbolic link is resolved, unless the workers are to watch where it points.
    """
    bundle = settings.bundle.absolute() if settings.follows_changes else settings.bundle.resolve()
    state = settings.state.absolute() if settings.state else None
    return settings.model_copy(update={"bundle": bundle, "state": state})
