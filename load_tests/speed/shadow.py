"""Measure how much a shadow slows a model's answers, as ratios within one service.

    python -m load_tests.speed.shadow BUNDLE IMAGES

The service has two models with the same bundle, one of which also has it as its shadow. They take
turns under the same load, from the files in the folder IMAGES, and the shadow finishes its backlog
between turns. `comparisons` says how a ratio is measured.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import typer
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.tables import print_header, print_row
from cli.background import serving
from load_tests.processes import free_port
from load_tests.speed.client import LoadGenerator, encode_post
from load_tests.speed.comparisons import (
    CLIENTS,
    HEADER,
    SECONDS,
    Ratio,
    one_client_milliseconds,
    take_turns,
    throughput,
)

MODELS = "shadowed", "plain"
LIGHT_LOAD = 0.3  # of the capacity, which leaves the shadow time to judge each image
MAX_FILES = 256


def write_site(folder: Path, bundle: Path) -> Path:
    path = json.dumps(str(bundle.resolve()), ensure_ascii=False)  # which is a TOML string too
    site = folder / "site.toml"
    site.write_text(
        f"[models.shadowed]\nbundle = {path}\nshadow = {path}\n[models.plain]\nbundle = {path}\n"
    )
    return site


def shadow_backlog(client: httpx.Client) -> float:
    """Return how many answered images the shadow has neither judged nor shed."""
    signs = {"oodgate_predictions_total": 1, "oodgate_shadow_images_total": -1}
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    shadowed = (sample for sample in samples if sample.labels.get("model") == "shadowed")
    return sum(signs.get(sample.name, 0) * sample.value for sample in shadowed)


def percentile_milliseconds(percent: float, rate: float, generator: LoadGenerator) -> float:
    """Return a percentile of the latency of requests that arrive at random, `rate` a second."""
    return 1000 * float(np.percentile(generator.run_open_loop(rate, SECONDS).answered, percent))


def main(bundle: Path, images: Path) -> None:
    """Print the table of ratios: with a shadow, divided by without one."""
    paths = sorted(path for path in images.rglob("*") if path.is_file())
    files, port = [path.read_bytes() for path in islice(paths, MAX_FILES)], free_port()
    generators = {
        model: LoadGenerator(port, [encode_post(f"/v1/models/{model}/predict", f) for f in files])
        for model in MODELS
    }
    with (
        TemporaryDirectory() as folder,
        serving(write_site(Path(folder), bundle), port) as (_, client),
    ):

        def compare(name: str, measure: Callable[[LoadGenerator], float], unit: str) -> Ratio:
            def take_turn(model: str) -> float:
                value = measure(generators[model])
                while shadow_backlog(client):
                    time.sleep(0.5)
                return value

            turns = take_turns(partial(take_turn, "shadowed"), partial(take_turn, "plain"))
            ratio = Ratio(name, *turns, unit)
            print_row(ratio.table_row())
            return ratio

        print_header(HEADER)
        at_capacity = compare(f"Throughput, {CLIENTS} clients", throughput, "a second")
        compare("Median latency, one client", one_client_milliseconds, "ms")
        rate = LIGHT_LOAD * float(np.median(at_capacity.denominators))
        for percent in (50, 95):
            name = f"p{percent} of random arrivals at {LIGHT_LOAD:.0%} of the capacity"
            compare(name, partial(percentile_milliseconds, percent, rate), "ms")


if __name__ == "__main__":
    typer.run(main)
