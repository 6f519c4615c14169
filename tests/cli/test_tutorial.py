"""The tutorial's own commands, on a tiny file of BloodMNIST's layout."""

import json
import re
import shlex
from pathlib import Path

import numpy as np

from tests.support.programs import serving

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
TINY = ["--arch=test_resnet", "--no-pretrained", "--size=32", "--epochs=1", "--device=cpu"]


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def commands(program):
    lines = "".join(blocks("sh")).replace("\\\n", "").splitlines()
    return [words[1:] for words in map(shlex.split, lines) if words[:1] == [program]]


def write_cells(path):
    rng, arrays = np.random.default_rng(0), {}
    colours = rng.integers(40, 215, (8, 1, 1, 3))
    for split, count in (("train", 144), ("val", 8), ("test", 32)):
        labels = np.arange(count, dtype=np.uint8) % 8
        images = colours[labels] + rng.integers(-40, 40, (count, 28, 28, 3))
        arrays |= {f"{split}_images": images.astype(np.uint8), f"{split}_labels": labels[:, None]}
    np.savez(path, **arrays)


def test_the_commands_lead_from_the_download_to_a_served_guard(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    download, *posts = commands("curl")
    write_cells(Path(download[-1]).name)
    train, calibrate, evaluate, (serve, bundle) = commands("oodgate")

    assert shlex.join(["oodgate", *calibrate]) in run(*train, *TINY)
    assert "With 95% confidence" in run(*calibrate)
    assert "held_out" in run(*evaluate)
    assert Path(evaluate[-1], "report.html").exists()

    (script,), (shown,) = blocks("python"), map(json.loads, blocks("json"))
    exec(script, {})
    assert (serve, len(posts)) == ("serve", 2)
    with serving(bundle, "--workers=1") as server:
        for _, file, address in posts:
            route = address.removeprefix("http://127.0.0.1:3000")
            reply = server.client.post(route, content=Path(file[1:]).read_bytes()).json()
            assert list(reply["prediction"]["probabilities"]) == list("0134567")
            assert all(shown[part].keys() <= reply[part].keys() for part in shown)
