"""`oodgate serve`, which runs the service on a bundle or a site file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from cli.options import DEVICE
from cli.output.terminal import complain
from oodgate.runtime import Device
from service.settings import Settings

_DEFAULT = Settings.model_construct()
_LIMITS, _LOG, _OUTCOMES, _ACCESS = "Limits", "Log and alarm", "Audit and subgroups", "Access"
_SECRETS = ("api_keys", "operator_keys", "case_key", "log_url")


def _option(flag: str, help_text: str, panel: str | None = None) -> object:
    """Return a Typer option that can also be set by the `OODGATE_` variable of the same name."""
    return Option(
        flag, envvar=_variable(flag), help=help_text, rich_help_panel=panel, case_sensitive=False
    )


def _variable(flag: str) -> str:
    return "OODGATE_" + flag.removeprefix("--").replace("-", "_").upper()


PortOption = Annotated[
    int, Option(envvar="OODGATE_PORT", min=1, max=65535, help="The port to listen on.")
]


def serve(
    context: Context,
    bundle: Annotated[
        Path,
        Argument(
            envvar="OODGATE_BUNDLE",
            help="The folder that `oodgate calibrate` wrote, or a site file, `*.toml`, that names "
            "several.",
        ),
    ],
    host: Annotated[str, _option("--host", "The address to listen on.")] = "127.0.0.1",
    port: PortOption = 3000,
    workers: Annotated[
        int,
        _option("--workers", "How many processes to run. 0 means one per four cores, up to four."),
    ] = _DEFAULT.workers,
    threads: Annotated[
        int,
        _option("--threads", "Threads for each worker's model. 0 divides the cores among them."),
    ] = _DEFAULT.threads,
    device: Annotated[Device, _option("--device", DEVICE)] = _DEFAULT.device,
    follow: Annotated[
        bool, _option("--follow", "Load a new bundle whenever one appears at the same path.")
    ] = _DEFAULT.follow,
    max_bytes: Annotated[
        int, _option("--max-bytes", "The most bytes in one request.", _LIMITS)
    ] = _DEFAULT.max_bytes,
    max_pixels: Annotated[
        int, _option("--max-pixels", "The most pixels in one picture.", _LIMITS)
    ] = _DEFAULT.max_pixels,
    max_voxels: Annotated[
        int, _option("--max-voxels", "The most voxels in one volume or study.", _LIMITS)
    ] = _DEFAULT.max_voxels,
    max_unpacked_bytes: Annotated[
        int,
        _option("--max-unpacked-bytes", "The most bytes in a zip or gzip file, unpacked.", _LIMITS),
    ] = _DEFAULT.max_unpacked_bytes,
    max_files: Annotated[
        int, _option("--max-files", "The most files in one batch request.", _LIMITS)
    ] = _DEFAULT.max_files,
    max_queue: Annotated[
        int,
        _option("--max-queue", "How many requests a worker holds before it answers 429.", _LIMITS),
    ] = _DEFAULT.max_queue,
    max_queue_bytes: Annotated[
        int,
        _option(
            "--max-queue-bytes",
            "How many bytes of uploads a worker holds before it answers 429.",
            _LIMITS,
        ),
    ] = _DEFAULT.max_queue_bytes,
    max_sources: Annotated[
        int,
        _option(
            "--max-sources",
            "How many sources get their own alarm. Further ones share the name `other`.",
            _LIMITS,
        ),
    ] = _DEFAULT.max_sources,
    upload_timeout: Annotated[
        float,
        _option(
            "--upload-timeout",
            "Seconds that a client has to send the headers, and again to send the body.",
            _LIMITS,
        ),
    ] = _DEFAULT.upload_timeout,
    model_timeout: Annotated[
        float,
        _option(
            "--model-timeout",
            "Seconds after which a pass of the model counts as hung, and its worker is replaced. "
            "Large images and slow machines are given more by themselves.",
            _LIMITS,
        ),
    ] = _DEFAULT.model_timeout,
    state: Annotated[
        Path | None,
        _option("--state", "The decision log's folder. By default each bundle has its own.", _LOG),
    ] = None,
    log_url: Annotated[
        str | None,
        _option("--log-url", "The URL of a PostgreSQL database to keep the log in instead.", _LOG),
    ] = None,
    case_key: Annotated[
        str | None,
        _option("--case-key", "The secret with which the names of cases are hashed.", _LOG),
    ] = None,
    retention_days: Annotated[
        float,
        _option("--retention-days", "Days to keep each verdict. 0 keeps them for ever.", _LOG),
    ] = _DEFAULT.retention_days,
    cases_between_false_alarms: Annotated[
        int,
        _option(
            "--cases-between-false-alarms",
            "On average, a source sends at least this many normal cases per false alarm.",
            _LOG,
        ),
    ] = _DEFAULT.cases_between_false_alarms,
    case_gap: Annotated[
        float,
        _option("--case-gap", "Seconds to wait for more of a case before it is counted.", _LOG),
    ] = _DEFAULT.case_gap,
    audit: Annotated[
        float,
        _option(
            "--audit",
            "The share of accepted cases, such as 0.02, that is drawn at random and marked for "
            "confirming their diagnoses. Without it, errors among accepted cases can go unseen.",
            _OUTCOMES,
        ),
    ] = _DEFAULT.audit,
    dicom_subgroups: Annotated[
        bool,
        _option(
            "--dicom-subgroups",
            "Log each DICOM file's sex and age band, to report performance by them.",
            _OUTCOMES,
        ),
    ] = _DEFAULT.dicom_subgroups,
    max_subgroups: Annotated[
        int,
        _option(
            "--max-subgroups",
            "How many names from X-Subgroup are logged. Further ones are logged as `other`.",
            _OUTCOMES,
        ),
    ] = _DEFAULT.max_subgroups,
    api_keys: Annotated[
        str | None,
        _option("--api-keys", "Clients must send one of these keys. Separate by commas.", _ACCESS),
    ] = None,
    operator_keys: Annotated[
        str | None,
        _option(
            "--operator-keys", "Keys that may also acknowledge alarms and send outcomes.", _ACCESS
        ),
    ] = None,
    allowed_hosts: Annotated[
        str | None,
        _option(
            "--allowed-hosts",
            "The host names under which clients reach the service, such as a proxy's, separated "
            "by commas. Requests for other names, except localhost, are refused.",
            _ACCESS,
        ),
    ] = None,
) -> None:
    """Serve a bundle or a site. Give secrets as variables, since other users can see flags."""
    from service.hosting.launch import launch

    settings = Settings(**{name: context.params[name] for name in Settings.model_fields})
    _warn_of_secrets_in_flags(context)
    launch(settings, host, port)


def _warn_of_secrets_in_flags(context: Context) -> None:
    for name in _SECRETS:
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            flag = "--" + name.replace("_", "-")
            complain(
                f"Warning: other users of this machine can read {flag} in the list of processes. "
                f"Set {_variable(flag)} instead."
            )
