"""The kinds of panel that the dashboard is made of. `queries` maps each legend to its PromQL."""

from collections.abc import Mapping
from typing import TypeVar

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    timeseries,
)
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model

Panel = TypeVar("Panel", stat.Panel, bargauge.Panel, statetimeline.Panel, timeseries.Panel)
Queries = Mapping[str, str]

PROMETHEUS = model.DataSourceRef(type_val="prometheus", uid="${datasource}")


def now(title: str, text: str, queries: Queries, span: int) -> stat.Panel:
    """Instant queries: the last value of a range could be that of a service that has died."""
    panel = _described(stat.Panel(), title, text, queries, instant=True).span(span).height(6)
    return (
        panel.reduce_options(_latest())
        .graph_mode(style.BigValueGraphMode.NONE)
        .color_mode(style.BigValueColorMode.BACKGROUND_SOLID)
        .text_mode(style.BigValueTextMode.VALUE_AND_NAME)
    )


def bars(title: str, text: str, queries: Queries, span: int) -> bargauge.Panel:
    panel = _described(bargauge.Panel(), title, text, queries, instant=True).span(span).height(6)
    return (
        panel.reduce_options(_latest())
        .orientation(style.VizOrientation.HORIZONTAL)
        .display_mode(style.BarGaugeDisplayMode.BASIC)
        .unit("percentunit")
        .min(0)
        .max(1)
    )


def lines(title: str, text: str, queries: Queries, unit: str) -> timeseries.Panel:
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(style.LegendDisplayMode.LIST)
        .placement(style.LegendPlacement.BOTTOM)
    )
    panel = _described(timeseries.Panel(), title, text, queries, instant=False)
    return panel.span(8).height(8).unit(unit).min(0).legend(legend)


def stacked(title: str, text: str, queries: Queries, unit: str) -> timeseries.Panel:
    stacking = common.StackingConfig().mode(style.StackingMode.NORMAL)
    return lines(title, text, queries, unit).stacking(stacking).fill_opacity(60)


def timeline(title: str, text: str, queries: Queries) -> statetimeline.Panel:
    panel = _described(statetimeline.Panel(), title, text, queries, instant=False)
    # Under a threshold scheme, this panel would show bands in place of the mapped words.
    fixed = dashboard.FieldColor().mode(model.FieldColorModeId.FIXED)
    return panel.span(8).height(8).merge_values(True).color_scheme(fixed)


def words(*meanings: tuple[str, str]) -> list[model.ValueMapping]:
    """The text and colour of the values 0, 1, 2 and so on."""
    results = {
        str(value): model.ValueMappingResult(text=text, color=colour, index=value)
        for value, (text, colour) in enumerate(meanings)
    }
    return [model.ValueMap(results)]


def colours(base: str, *above: tuple[float, str]) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(value, colour) for value, colour in ((None, base), *above)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _described(panel: Panel, title: str, text: str, queries: Queries, instant: bool) -> Panel:
    for name, (legend, expression) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(name).expr(expression).legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())
    return panel.title(title).description(text).datasource(PROMETHEUS)


def _latest() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"])
