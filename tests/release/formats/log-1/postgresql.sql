CREATE TABLE oodgate_log (
	version BIGINT NOT NULL,
	touched DOUBLE PRECISION
);
CREATE TABLE oodgate_decisions (
	time DOUBLE PRECISION NOT NULL,
	id TEXT NOT NULL,
	bundle TEXT NOT NULL,
	source TEXT NOT NULL,
	case_hash TEXT NOT NULL,
	label TEXT NOT NULL,
	confidence DOUBLE PRECISION,
	findings JSON,
	flagged BOOLEAN NOT NULL,
	score DOUBLE PRECISION NOT NULL,
	p_value DOUBLE PRECISION NOT NULL,
	reason TEXT,
	witnesses JSON NOT NULL,
	detectors JSON NOT NULL,
	PRIMARY KEY (id)
);
CREATE INDEX ix_oodgate_decisions_time ON oodgate_decisions (time);
CREATE TABLE oodgate_cases (
	bundle TEXT NOT NULL,
	source TEXT NOT NULL,
	case_hash TEXT NOT NULL,
	began DOUBLE PRECISION NOT NULL,
	closes DOUBLE PRECISION NOT NULL,
	drawn TEXT NOT NULL,
	counted BOOLEAN NOT NULL,
	PRIMARY KEY (bundle, source, case_hash)
);
CREATE INDEX ix_oodgate_cases_began ON oodgate_cases (began);
CREATE INDEX oodgate_cases_pending ON oodgate_cases (bundle, counted, began);
CREATE TABLE oodgate_sources (
	bundle TEXT NOT NULL,
	source TEXT NOT NULL,
	cases BIGINT NOT NULL,
	last_case DOUBLE PRECISION NOT NULL,
	runs JSON NOT NULL,
	PRIMARY KEY (bundle, source)
);
CREATE TABLE oodgate_alarms (
	raised DOUBLE PRECISION NOT NULL,
	bundle TEXT NOT NULL,
	source TEXT NOT NULL,
	since DOUBLE PRECISION NOT NULL,
	cases BIGINT NOT NULL,
	witness TEXT NOT NULL,
	acknowledged DOUBLE PRECISION,
	operator TEXT,
	note TEXT
);
CREATE INDEX oodgate_alarms_of_source ON oodgate_alarms (bundle, source);
