"""Writes the files that are made from others: `python -m monitoring.build`."""

import textwrap
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from monitoring import dashboard

ROOT = Path(__file__).parents[1]
_PROMETHEUS_RULE = """\
# Made from monitoring/prometheus/rules.yml by `python -m monitoring.build`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: oodgate
spec:
"""


def generated() -> dict[Path, str]:
    board = JSONEncoder(sort_keys=True, indent=2).encode(dashboard.build())
    rules = textwrap.indent((ROOT / "monitoring/prometheus/rules.yml").read_text(), "  ")
    return {
        ROOT / "monitoring/grafana/dashboards/oodgate.json": board + "\n",
        ROOT / "deploy/kubernetes/operator/rules.yaml": _PROMETHEUS_RULE + rules,
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
