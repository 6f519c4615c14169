"""Turning a stack so that its axes run towards given sides of the patient."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from oodgate.imaging.image import Image
from oodgate.imaging.placement import Placement, Span

# By the direction that they are stacked in: sagittal, coronal and axial slices, as DICOM has them.
_AS_VIEWED = ("LIP", "PIL", "SPL")


def _checked(letters: str) -> str:
    letters = letters.upper()
    if sorted(letters.translate(str.maketrans("LPI", "RAS"))) != ["A", "R", "S"]:
        raise ValueError("must be three letters, one each of R or L, A or P, and S or I")
    return letters


Orientation = Annotated[str, AfterValidator(_checked)]


def turned(stack: Image, orientation: str | None) -> Placement:
    """To the nearest axes. None keeps the slices, and turns each as a viewer shows it.

    A stack that does not say where it lies in the patient stays as it is.
    """
    shape = stack.values.shape[:3]
    spans = [Span(0, 1, length) for length in shape]
    if stack.affine is None:
        return Placement(shape, tuple(spans), (0, 1, 2))
    from nibabel import orientations  # here, since it takes long to load

    own = orientations.io_orientation(stack.affine)
    wanted = orientations.axcodes2ornt(orientation or _AS_VIEWED[int(own[0, 0])])
    places, directions = orientations.ornt_transform(own, wanted).T
    spans = [s if d > 0 else s.mirrored(s.length) for s, d in zip(spans, directions, strict=True)]
    return Placement(shape, tuple(spans), tuple(np.argsort(places).tolist()))
