"""The Grafana dashboard. It reads the service's own metrics, and needs no recording rule."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as model

from monitoring.panels import PROMETHEUS, bars, colours, lines, now, stacked, timeline, words

JOB = '{job="$job"}'
SOURCES = '{job="$job", source=~"$source"}'
FLAGGED = '{job="$job", source=~"$source", flagged="true"}'
REAL = '{job="$job", source!="console"}'
PREDICT = '{job="$job", route="/v1/predict"}'
FAILED = '{job="$job", status=~"[45].."}'

STATE = f"max by (source) (oodgate_shift_state{SOURCES})"
EVIDENCE = f"oodgate_shift_statistic{SOURCES} / scalar(max(oodgate_shift_limit{JOB}))"
STATES = words(
    ("No alarm", "green"), ("Idle", "#6e7681"), ("Unknown", "orange"), ("ALARM", "dark-red")
)


def build() -> model.Dashboard:
    board = (
        dashboard.Dashboard("oodgate")
        .uid("oodgate")
        .tags(["oodgate"])
        .refresh("30s")
        .time("now-6h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
    )
    for section in (_variables, _trust, _changes, _service):
        section(board)
    built = board.build()
    for number, panel in enumerate(built.panels or [], 1):
        panel.id_val = number
    return built


def _variables(board: dashboard.Dashboard) -> None:
    def values(name: str, query: str) -> dashboard.QueryVariable:
        variable = dashboard.QueryVariable(name).datasource(PROMETHEUS).query(query)
        return variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)

    sources = values("source", f"label_values(oodgate_predictions_total{JOB}, source)")
    everything = model.VariableOption(True, "All", "$__all")
    window = dashboard.IntervalVariable("window").label("rates over").values("1m,5m,15m,1h,6h,1d")
    board.with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
    board.with_variable(values("job", "label_values(oodgate_info, job)"))
    board.with_variable(sources.multi(True).include_all(True).all_value(".*").current(everything))
    board.with_variable(window.current(model.VariableOption(True, "15m", "15m")))


def _trust(board: dashboard.Dashboard) -> None:
    # The gravest state; else quiet if any source is; else idle or unknown by the log; else down.
    overall = (
        f"max(oodgate_shift_state{JOB} >= 2) or min(oodgate_shift_state{REAL})"
        f" or (2 - max(oodgate_log_up{JOB})) or vector(4)"
    )
    answers = words(
        ("Yes: no alarm", "green"),
        ("No case for a day", "#6e7681"),
        ("Unknown: the log is down", "orange"),
        ("No: a source has shifted", "dark-red"),
        ("The service is down", "dark-red"),
    )
    since = f"1000 * min by (source, witness) (oodgate_shift_since_timestamp_seconds{SOURCES})"
    board.with_row(dashboard.Row("Can I trust the model now, and where not?"))
    board.with_panel(
        now("Can I trust the model?", "Over all sources.", {"All sources": overall}, span=6)
        .mappings(answers)
        .thresholds(colours("#6e7681"))
    )
    board.with_panel(
        now("Where not?", "An alarm holds until it is acknowledged.", {"{{source}}": STATE}, span=8)
        .mappings(STATES)
        .thresholds(colours("#6e7681"))
        .no_value("No source")
    )
    board.with_panel(
        now(
            "Since when, and what moved",
            "acquisition: the scanner or protocol. content: an unknown class. spot: an artefact.",
            {"{{source}}: {{witness}}": since},
            span=5,
        )
        .unit("dateTimeFromNow")
        .thresholds(colours("#6e7681", (1, "dark-red")))
        .no_value("None")
    )
    board.with_panel(
        bars(
            "Evidence of a shift",
            "The alarm comes at 100%.",
            {"{{source}}": f"max by (source) ({EVIDENCE})"},
            span=5,
        ).thresholds(colours("green", (0.5, "orange"), (0.9, "dark-red")))
    )


def _changes(board: dashboard.Dashboard) -> None:
    def count(metric: str, by: str, selector: str = SOURCES) -> str:
        return f"sum by ({by}) (increase(oodgate_{metric}{selector}[$window]))"

    def share(metric: str, by: str) -> str:
        return f"{count(metric, by)} / scalar({count('predictions_total', 'job')})"

    def below(p_value: float) -> str:
        selector = SOURCES.replace("}", f', le="{p_value}"}}')
        return f"{count('p_value_bucket', 'source', selector)} / {count('p_value_count', 'source')}"

    flags, images = (count("predictions_total", "source", s) for s in (FLAGGED, SOURCES))
    promised = f"max(oodgate_promised_flag_rate{JOB})"
    board.with_row(dashboard.Row("What is changing?"))
    for panel in (
        lines(
            "Flag rate",
            "Normal images stay below the promised rate, on average.",
            {"{{source}}": f"{flags} / {images}", "promised": promised},
            "percentunit",
        ),
        lines(
            "Evidence by witness",
            "Each chart's statistic, as a share of the limit at which it alarms.",
            {"{{source}}: {{witness}}": f"max by (source, witness) ({EVIDENCE})"},
            "percentunit",
        ).max(1),
        timeline("Alarms", "Each source's state.", {"{{source}}": STATE}).mappings(STATES),
        stacked(
            "Reasons for flags",
            "As a share of all images.",
            {"{{reason}}": share("flags_total", "reason")},
            "percentunit",
        ),
        lines(
            "p-values",
            "Among normal images, 20% have p below 0.2 and 50% below 0.5. More is a drift.",
            {"{{source}}: below 0.2": below(0.2), "{{source}}: below 0.5": below(0.5)},
            "percentunit",
        ).max(1),
        stacked(
            "Class mix",
            "Of the predictions.",
            {"{{label}}": share("predictions_total", "label")},
            "percentunit",
        ).max(1),
    ):
        board.with_panel(panel)


def _service(board: dashboard.Dashboard) -> None:
    def rate(metric: str, by: str, selector: str) -> str:
        return f"sum by ({by}) (rate(oodgate_{metric}{selector}[$window]))"

    def mean(histogram: str, by: str, selector: str) -> str:
        return " / ".join(rate(f"{histogram}_{part}", by, selector) for part in ("sum", "count"))

    def latency(quantile: float) -> str:
        buckets = rate("request_duration_seconds_bucket", "le", PREDICT)
        return f"histogram_quantile({quantile}, {buckets})"

    images = f"60 * {rate('predictions_total', 'source', SOURCES)}"
    refusals = f"60 * {rate('refusals_total', 'source, code', SOURCES)} > 0"
    unrecorded = f"60 * {rate('unrecorded_total', 'job', JOB)}"
    failed = f"60 * {rate('requests_total', 'status', FAILED)}"
    board.with_row(dashboard.Row("Is the service well?"))
    for panel in (
        stacked("Images a minute", "That got a verdict.", {"{{source}}": images}, "short"),
        lines(
            "Refusals and failures a minute",
            "Images with no verdict, failed requests, and verdicts missing from the log.",
            {
                "{{source}}: {{code}}": refusals,
                "HTTP {{status}}": failed,
                "not logged": unrecorded,
            },
            "short",
        ),
        lines(
            "Latency",
            "Of /v1/predict, with the upload.",
            {"median": latency(0.5), "95th percentile": latency(0.95)},
            "s",
        ),
        stacked(
            "Time by stage",
            "The mean for a request.",
            {"{{stage}}": mean("stage_duration_seconds", "stage", SOURCES)},
            "s",
        ),
        lines(
            "Batch size",
            "The mean number of images in a forward pass.",
            {"images": mean("batch_size", "job", JOB)},
            "short",
        ),
    ):
        board.with_panel(panel)
    served = f"count by (bundle, detector, device, certified) (oodgate_info{JOB})"
    legend = "{{bundle}}: {{detector}} on {{device}}, certified: {{certified}}"
    board.with_panel(
        now("Replicas", "By what they serve.", {legend: served}, span=8)
        .height(8)
        .thresholds(colours("semi-dark-blue"))
    )
