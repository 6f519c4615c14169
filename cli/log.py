"""`oodgate log`"""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli.spreadsheet import csv_writer
from cli.terminal import say
from oodgate import OptionError
from oodgate.bundle import load_bundle

_TIMES = ("time", "raised", "since", "acknowledged")


def log(
    source: Annotated[
        str,
        Argument(
            envvar=["OODGATE_LOG_URL", "OODGATE_STATE"],
            metavar="LOG",
            help="A state folder, a PostgreSQL URL, or a bundle that was served with neither.",
        ),
    ],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    alarms: Annotated[
        bool, Option("--alarms", help="Alarms and who acknowledged them, in place of verdicts.")
    ] = False,
    since: Annotated[datetime | None, Option(help="Leave out what is earlier, in UTC.")] = None,
) -> None:
    """Export the decision log to CSV. The service may be running."""
    from service.log import Database, reading, schema

    database = Database.at_url(source) if "://" in source else Database.in_folder(_state(source))
    database.may_create = False
    table = schema.alarms if alarms else schema.decisions
    start = since.replace(tzinfo=UTC).timestamp() if since else 0
    if out.suffix.lower() != ".csv":  # so that a slip cannot overwrite the log itself
        raise OptionError(f"--out must end in .csv, got {str(out)!r}")
    count = 0
    with reading.rows(database, table, start) as rows, csv_writer(out, table.c.keys()) as write:
        for row in rows:
            write({name: _cell(name, value) for name, value in row.items()})
            count += 1
    say(f"Wrote {out}: {count:,} {'alarms' if alarms else 'verdicts'} from {database.name}")


def _state(text: str) -> Path:
    from service.log.database import FILE_NAME
    from service.state import default_folder

    folder = Path(text)
    if folder.name == FILE_NAME:
        folder = folder.parent
    elif (folder / "manifest.json").exists():
        folder = default_folder(load_bundle(folder)[1])
    if not (folder / FILE_NAME).exists():
        raise OptionError(f"there is no log in {folder}; give the service's --state folder")
    return folder


def _cell(name: str, value: object) -> object:
    if name in _TIMES and isinstance(value, float):
        return datetime.fromtimestamp(value, UTC).isoformat(timespec="milliseconds")
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
