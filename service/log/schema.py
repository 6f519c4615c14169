"""The log's tables. Times are seconds since 1970, in UTC."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, MetaData, Table, Text

VERSION = 1

metadata = MetaData()

head = Table(
    "oodgate_log",  # one row, which is also the lock
    metadata,
    Column("version", BigInteger, nullable=False),
    Column("touched", Double),
)

decisions = Table(
    "oodgate_decisions",
    metadata,
    Column("time", Double, nullable=False, index=True),
    Column("id", Text, primary_key=True),
    Column("bundle", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("case_hash", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("confidence", Double),  # null where no class is predicted
    Column("findings", JSON(none_as_null=True)),
    Column("flagged", Boolean, nullable=False),
    Column("score", Double, nullable=False),
    Column("p_value", Double, nullable=False),
    Column("reason", Text),
    Column("witnesses", JSON, nullable=False),
    Column("detectors", JSON, nullable=False),  # the other detectors' scores
)

cases = Table(
    "oodgate_cases",
    metadata,
    Column("bundle", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("case_hash", Text, primary_key=True),
    Column("began", Double, nullable=False, index=True),
    Column("closes", Double, nullable=False),  # unless another image comes first
    Column("drawn", Text, nullable=False),  # the id of the decision that stands for the case
    Column("counted", Boolean, nullable=False, default=False),  # by the source's charts
    Index("oodgate_cases_pending", "bundle", "counted", "began"),
)

sources = Table(
    "oodgate_sources",
    metadata,
    Column("bundle", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("cases", BigInteger, nullable=False, default=0),
    Column("last_case", Double, nullable=False, default=0),
    Column("runs", JSON, nullable=False),  # the state of each of the bundle's charts
)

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
    Index("oodgate_alarms_of_source", "bundle", "source"),
)
