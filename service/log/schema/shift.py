"""The tables of the shift alarm and the drift notice."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, LargeBinary, Table, Text

from service.log.schema.base import DEFAULT_MODEL, metadata


def charts_key(model: str, bundle_id: str) -> str:
    """Return what the column `bundle` holds in `cases`, `sources` and `images`.

    It keeps two models apart even if they serve the same bundle. The model has no column of its own
    there, since replicas of schema 1 rely on those tables' primary keys.
    """
    return bundle_id if model == DEFAULT_MODEL else f"{model}/{bundle_id}"


# One row for each recent case, so that the shift alarm counts it only once.
cases = Table(
    "oodgate_cases",
    metadata,
    Column("bundle", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("case_hash", Text, primary_key=True),
    Column("began", Double, nullable=False, index=True),
    Column("closes", Double, nullable=False),  # when it may be counted; each image postpones this
    Column("drawn", Text, nullable=False),  # the id of the verdict drawn to represent the case
    Column("counted", Boolean, nullable=False, default=False),  # whether the charts have seen it
    Column("images", BigInteger, nullable=False, server_default="1"),
    Index("oodgate_cases_pending", "bundle", "counted", "began"),
)

# One row for each file of the last day, so that the shift alarm counts it only once.
images = Table(
    "oodgate_images",
    metadata,
    Column("bundle", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("image_hash", Text, primary_key=True),  # keyed with the case key
    Column("seen", Double, nullable=False, index=True),  # when it last counted
    Column("verdict", Text, nullable=False),  # the id of the verdict that it got then
    sqlite_with_rowid=False,
)

# One row for each hour of the last day in which a source had images left out.
# See `writing.LeftOutImages`.
tallies = Table(
    "oodgate_tallies",
    metadata,
    Column("model", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("hour", BigInteger, primary_key=True),  # since 1970
    Column("uncounted", BigInteger, nullable=False),
    Column("repeated", BigInteger, nullable=False),
)

# One row for each source that a model watches under its own name, whatever its bundle.
places = Table(
    "oodgate_places",
    metadata,
    Column("model", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("last_case", Double, nullable=False),
)

# One row for each source that a bundle has charts for.
sources = Table(
    "oodgate_sources",
    metadata,
    Column("bundle", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("cases", BigInteger, nullable=False, default=0),  # how many have been counted
    Column("last_case", Double, nullable=False, default=0),  # when the latest of those began
    Column("runs", JSON, nullable=False),  # a `ChartState` for each of the bundle's charts
)

# One row for each alarm. `service.shift.status.Alarm` explains the columns.
alarms = Table(
    "oodgate_alarms",
    metadata,
    Column("raised", Double, nullable=False),
    Column("bundle", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("since", Double, nullable=False),
    Column("cases", BigInteger, nullable=False),
    Column("witness", Text, nullable=False),
    Column("acknowledged", Double),
    Column("operator", Text),
    Column("note", Text),
    Column("model", Text, nullable=False, server_default=DEFAULT_MODEL),
    Column("id", Text),  # null only until a worker sees an alarm that a replica of schema 1 raised
    Column("changes", JSON(none_as_null=True)),
    Index("oodgate_alarms_of_source", "bundle", "source"),
)

# One row for each source that a bundle watches for drift. `service.drift.chart` explains it.
drift_means = Table(
    "oodgate_drift_means",
    metadata,
    Column("bundle", Text, primary_key=True),  # see `charts_key`
    Column("source", Text, primary_key=True),
    Column("cases", BigInteger, nullable=False),
    Column("last_case", Double, nullable=False),
    Column("direction", LargeBinary, nullable=False),  # float32, little-endian
    Column("class_weights", LargeBinary, nullable=False),  # likewise
)

# One row for each drift notice. `service.drift.status.DriftNotice` explains most columns.
drift_notices = Table(
    "oodgate_drift_notices",
    metadata,
    Column("id", Text, primary_key=True),
    Column("model", Text, nullable=False),
    Column("bundle", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("raised", Double, nullable=False),
    Column("ended", Double),
    Column("last_case", Double, nullable=False),  # when the latest case under it began
    Column("cases", BigInteger, nullable=False),
    Column("peak", Double, nullable=False),
    Index("oodgate_drift_notices_of_model", "model", "ended"),
)
