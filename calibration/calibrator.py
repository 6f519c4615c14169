"""Running a model over data sets, and assembling a bundle around it."""

import platform
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numpy as np

from calibration.drift import fit_drift
from calibration.fitting.fit import Fit
from calibration.fitting.heat_scale import fit_heat_scale
from calibration.options import Options
from calibration.review.setting import set_rule_and_baseline
from calibration.sets.extraction import Extraction, extract
from calibration.sets.labels import Classes
from calibration.sets.patients import Patients
from calibration.thresholds.charts import certify_charts
from calibration.thresholds.setting import set_thresholds
from detectors import Detector
from oodgate.bundle import Bundle, DetectorEntry, Manifest, save_bundle
from oodgate.bundle.manifest import MODEL
from oodgate.bundle.probing import open_checked_runner, run_probes
from oodgate.data import Dataset
from oodgate.errors import BundleError
from oodgate.guard import Guard
from oodgate.imaging import AnyPreprocessing
from oodgate.progress import Track
from oodgate.runtime import Device, Runner, TappedModel, open_runner
from oodgate.verdict import NO_CLASS

# Versions are read from the modules, because ONNX Runtime's CPU and GPU packages differ in name.
_LIBRARY_MODULES = {
    "oodgate": "oodgate",
    "onnxruntime": "onnxruntime",
    "onnx": "onnx",
    "numpy": "numpy",
    "pillow": "PIL",
    "scikit-learn": "sklearn",
}


@dataclass(frozen=True)
class Calibrator:
    """A model that is ready to run, with the settings of one calibration or recalibration.

    `tapped` is None for a guard with no model. `old` is the bundle that the model comes from, if
    it does. The model must then still give that bundle's probes their scores.
    """

    tapped: TappedModel | None
    preprocessing: AnyPreprocessing
    classes: Classes
    options: Options
    track: Track
    old: Bundle | None = None

    @cached_property
    def runner(self) -> Runner:
        device = self.options.device
        if self.old is None:
            return open_runner(self.tapped, self.preprocessing, self.classes.task, device)
        graphs = self.old.graphs | ({MODEL: self.tapped.graph} if self.tapped else {})
        return open_checked_runner(replace(self.old, graphs=graphs), device).runner

    def extract(self, dataset: Dataset, title: str, detectors: Collection[Detector]) -> Extraction:
        """Run the model over a data set, and keep the activations that these detectors need."""
        return extract(dataset, self.runner, detectors, self.options, self.track, title)

    def build_bundle(
        self,
        fit: Fit,
        calibration: Extraction,
        patients: Patients,
        ood: Sequence[Extraction],
        replaces: str | None = None,
    ) -> Bundle:
        """Set the thresholds, review rule and alarm's charts on `calibration`; return the bundle.

        `replaces` is the id of the bundle that is being recalibrated. Nothing is written.
        """
        task, options = self.classes.task, self.options
        thresholds = set_thresholds(fit, calibration, patients, ood, options)
        rule, baseline = set_rule_and_baseline(
            calibration, self.classes, thresholds, fit.main, options
        )
        labels = self.classes.names if task.classifies else (NO_CLASS,)
        drift_entry, drift = fit_drift(
            fit.detectors, calibration.activations, patients.calibration, labels
        )
        graphs, slices = self._graphs(), calibration.activations.slices
        manifest = Manifest(
            created=datetime.now(UTC).replace(microsecond=0),
            replaces=replaces,
            task=task,
            classes=self.classes.names,
            preprocessing=self.preprocessing,
            model=self.tapped.entry if self.tapped else None,
            companions=tuple(name for name in graphs if name != MODEL),
            detector=fit.main,
            detectors={
                name: DetectorEntry(
                    settings=fitted.detector.model_dump(mode="json"),
                    threshold=thresholds.values[name],
                )
                for name, fitted in fit.detectors.items()
            },
            promise=thresholds.promise,
            review=rule,
            baseline=baseline,
            charts=certify_charts(thresholds.scores, fit.main, len(labels), options.seed),
            drift=drift_entry,
            fewest_slices=int(slices.counts.min()) if slices else None,
            heat=fit_heat_scale(self.runner, fit, calibration, options.limits, self.track),
            training_images=fit.training_images,
            accuracy=calibration.accuracy(self.classes),
            calibrated_on=self.runner.device,
            versions=_library_versions(self.runner.device),
        )
        probes = run_probes(self.runner, fit.detectors)
        fingerprints = {
            "fitted": fit.fingerprints,
            "calibrated": np.unique(calibration.fingerprints),
        }
        return Bundle(
            manifest, graphs, fit.detectors, thresholds.scores, probes, fingerprints, drift
        )

    def save(self, bundle: Bundle, out: Path) -> str:
        """Write the bundle to `out` and return its id, provided that the service could load it."""

        def load_as_the_service_does(written: Path) -> None:
            try:
                Guard.load(written, device=self.runner.device)
            except BundleError as error:
                raise BundleError(
                    f"the new bundle would not load, so {out} is left as it was. Loading said: "
                    f"{error}"
                ) from error

        return save_bundle(bundle, out, check=load_as_the_service_does)

    def _graphs(self) -> dict[str, bytes]:
        """Return the ONNX graphs to store: the model's, and each companion that a detector ran."""
        if self.tapped is None:
            return {}
        used = {name: self.tapped.companions[name] for name in sorted(self.runner.companions_used)}
        return {MODEL: self.tapped.graph} | used


def _library_versions(device: Device) -> dict[str, str]:
    versions = {
        name: import_module(module).__version__ for name, module in _LIBRARY_MODULES.items()
    }
    if device is Device.OPENVINO:
        versions["openvino"] = version("openvino")
    return {"python": platform.python_version()} | versions
