"""Starting BentoML's process manager."""

import os
import socket
from pathlib import Path
from tempfile import TemporaryDirectory

from oodgate import SetupError
from service.settings import Settings


def launch(settings: Settings, host: str, port: int) -> None:
    """Serve until a signal stops it. Raises before it listens if the bundle cannot be served."""
    address = free_address(host, port)
    settings = settings.model_copy(update={"bundle": settings.bundle.absolute()})
    # The workers keep their counters in files under BentoML's home, which two servers cannot share.
    with TemporaryDirectory(prefix="oodgate-") as home:
        os.environ.update(settings.environment(), BENTOML_HOME=home)
        import bentoml
        from bentoml._internal.log import configure_server_logging

        configure_server_logging()
        root = str(Path(__file__).parents[1])
        service = bentoml.load("service.bento:Oodgate", working_dir=root)
        assert isinstance(service, bentoml.Service)
        service.serve_http(host=address, port=port)


def free_address(host: str, port: int) -> str:
    """The host as an IP address, which is all that BentoML takes, once the port is known free."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port))
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise SetupError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    return str(address[0])
