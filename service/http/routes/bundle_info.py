"""The routes that describe the bundle that is being served."""

from fastapi import APIRouter

import oodgate
from service.http.model_name import ModelName
from service.http.schemas import Calibration, Info, RequestLimits
from service.pipeline.pipeline import Pipeline


def router(pipeline: Pipeline) -> APIRouter:
    """Return the routes `/v1/info` and `/v1/calibration`."""
    routes = APIRouter()

    @routes.get("/info")
    async def info(model: ModelName) -> Info:
        """Describe the bundle, its promise, the device in use, and the service's limits."""
        guard = pipeline.served(model).guard
        manifest = guard.manifest
        return Info(
            version=oodgate.__version__,
            bundle=guard.bundle_id,
            created=manifest.created,
            device=guard.device,
            cpu_fallback_reason=guard.cpu_fallback_reason,
            cpu_nodes=len(guard.heavy_cpu_nodes),
            precision=manifest.precision,
            task=manifest.task,
            classes=manifest.classes,
            decision_threshold=manifest.decision_threshold,
            preprocessing=manifest.preprocessing,
            detector=manifest.detector,
            threshold=guard.threshold.value,
            detectors=list(manifest.detectors),
            heat_detector=manifest.heat and manifest.heat.detector,
            promise=manifest.promise,
            promise_text=str(manifest.promise),
            may_be_unfit=manifest.may_be_unfit,
            limits=RequestLimits.model_validate(pipeline.settings, from_attributes=True),
        )

    @routes.get("/calibration")
    async def calibration(model: ModelName) -> Calibration:
        """Return the scores of the normal images that set the threshold and the p-values."""
        guard = pipeline.served(model).guard
        return Calibration(bundle=guard.bundle_id, scores=guard.threshold.reference.tolist())

    return routes
