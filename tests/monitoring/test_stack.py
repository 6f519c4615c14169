"""The service, Prometheus and Alertmanager, with the shipped configuration, on loopback."""

import json
import math
import re
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from monitoring.build import ROOT
from tests.support.pictures import normal_files, strange_files
from tests.support.programs import free_port, missing, program, running, serving, wait_for

SOURCE = 'ct "2"'


@contextmanager
def webhook(alerts):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alerts.extend(
                json.loads(self.rfile.read(int(self.headers["content-length"])))["alerts"]
            )
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def started(executable, config, replacements, *flags):
    text = config.read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    config.write_text(text)
    port = free_port()
    command = [
        executable,
        f"--config.file={config}",
        f"--web.listen-address=127.0.0.1:{port}",
        *flags,
    ]
    return running(command, port, ready="/-/ready", cwd=config.parent)


@contextmanager
def stack(bundle, folder, alerts):
    shutil.copytree(ROOT / "monitoring", folder, dirs_exist_ok=True)
    names = ("alertmanager", "prometheus-alertmanager")
    alertmanager = next(filter(None, map(shutil.which, names)), None) or missing("Alertmanager")
    with ExitStack() as parts:
        url = parts.enter_context(webhook(alerts))
        service = parts.enter_context(serving(bundle, "--workers=2", f"--state={folder}"))
        edits = {
            "# webhook": "webhook",
            "#   - url: http://pager.internal": f"  - url: {url}",
            "10s": "1s",
        }
        flags = "--cluster.listen-address=", "--storage.path=data"
        manager = parts.enter_context(
            started(alertmanager, folder / "alertmanager/alertmanager.yml", edits, *flags)
        )
        edits = {
            "oodgate:3000": service.client.base_url.netloc.decode(),
            "alertmanager:9093": manager.client.base_url.netloc.decode(),
            "15s": "1s",
        }
        config = folder / "prometheus/prometheus.yml"
        yield (
            service,
            parts.enter_context(
                started(program("prometheus"), config, edits, "--storage.tsdb.path=data")
            ),
        )


def panel_queries():
    board = json.loads((ROOT / "monitoring/grafana/dashboards/oodgate.json").read_text())
    variables = {"$job": "oodgate", "$source": ".*", "$window": "5m"}
    for panel in board["panels"]:
        for target in panel.get("targets", ()):
            yield panel["title"], re.sub(r"\$\w+", lambda m: variables[m[0]], target["expr"])


def test_clean_traffic_is_quiet_a_shift_reaches_the_webhook_and_each_panel_has_data(
    bundle, tmp_path
):
    alerts, trust = [], dict(panel_queries())["Can I trust the model?"]
    with stack(bundle, tmp_path, alerts) as (service, prometheus):

        def values(query):
            reply = prometheus.client.get("/api/v1/query", params={"query": query}).json()
            return [float(series["value"][1]) for series in reply["data"]["result"]]

        def send(files):
            service.send(files, SOURCE)
            service.client.get("/v1/history?minutes=0")
            total = service.metric("oodgate_predictions_total")
            wait_for(lambda: values("sum(oodgate_predictions_total)") == [total])

        wait_for(lambda: values(trust) == [1])
        send(normal_files(1))
        send(normal_files(200))
        time.sleep(3)  # in which the rules run, and Alertmanager would have called
        assert (values(trust), values('ALERTS{alertstate="firing"}'), alerts) == ([0], [], [])

        send([b"junk", *strange_files(10)])
        (alert,) = wait_for(lambda: alerts)
        assert (alert["labels"]["alertname"], alert["labels"]["source"]) == ("OodgateShift", SOURCE)
        assert service.source(SOURCE)["alarm"]["witness"] in alert["annotations"]["description"]
        assert values(trust) == [3]
        for title, query in panel_queries():
            assert any(map(math.isfinite, values(query))), f"{title}: {query}"

        service.client.post("/v1/shift/acknowledge", json={"source": SOURCE})
        wait_for(lambda: values(trust) == [0] and not values('ALERTS{alertname="OodgateShift"}'))
        service.kill()
        wait_for(lambda: values(trust) == [4])
