"""Each detector at its defaults, on both classifiers, through `oodgate evaluate`.

python -m benchmarks.detectors DATA
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from benchmarks.corpus import NAMES, Corpus, oodgate
from benchmarks.tables import check_target, print_table
from calibration.evaluation.results import Results

COLUMNS = {
    "Six near and shift sets": ("near_", "shift_"),
    "Blood `near_immature`": ("near_immature",),
    "Artefacts": ("spot_",),
    "Far": ("far_",),
}


def evaluated(corpus: Corpus, other: Corpus, reports: Path) -> Results:
    """MDSEns learns from a set of the other benchmark, which is far OOD here and in no test."""
    bundle = corpus.calibrate("--also=all", "--ood", other.near_and_shift()[0], gradient=True)
    flags = [f"--{p.stem.partition('_')[0]}={p}" for p in (*corpus.near_and_shift(), *corpus.far())]
    flags += [f"--shift={path}" for path in corpus.spots()]
    out = reports / corpus.name
    oodgate("evaluate", bundle, "--id", corpus.listing("test"), *flags, "--out", out)
    return Results.model_validate_json((out / "metrics.json").read_bytes())


def means(results: list[Results], detector: str, prefixes: tuple[str, ...]) -> tuple[float, float]:
    """AUROC and FPR95, in percent."""
    found = [d for r in results for n, d in r.detectors[detector].items() if n.startswith(prefixes)]
    auroc, fpr95 = 100 * np.mean([(d.auroc, d.fpr95) for d in found], axis=0)
    return auroc, fpr95


def main(data: Path, reports: Path | None = None) -> None:
    with TemporaryDirectory() as work:
        blood, brain = (Corpus(data, Path(work), name) for name in NAMES)
        out = reports or Path(work, "reports")
        results = [evaluated(blood, brain, out), evaluated(brain, blood, out)]
    table = {n: [means(results, n, p) for p in COLUMNS.values()] for n in results[0].detectors}
    ranked = sorted(table, key=lambda name: table[name][0][1])
    print_table(
        ("Detector", *COLUMNS),
        [(f"`{name}`", *(f"{a:.1f} / {f:.1f}" for a, f in table[name])) for name in ranked],
    )
    rival = min(cells[0][1] for name, cells in table.items() if name not in ("fusion", "mdsens"))
    (_, six), (_, immature), (_, spots), _ = table["fusion"]
    met = [
        check_target("FPR95 of fusion, against the best other", six, high=rival),
        check_target("FPR95 of fusion, six sets", six, high=10),
        check_target("FPR95 of fusion, near_immature", immature, high=20),
        check_target("FPR95 of fusion, artefacts", spots, high=15),
    ]
    raise typer.Exit(not all(met))


if __name__ == "__main__":
    typer.run(main)
