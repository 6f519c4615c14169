"""A lone slice, turned the way that a radiologist's viewer shows it."""

import numpy as np

from detectors import Array

# By the RAS axis of a slice's normal: the axes that its rows and its columns run against.
_SAGITTAL, _CORONAL, _AXIAL = (2, 1), (2, 0), (1, 0)


def upright_slice(values: Array, affine: Array) -> Array:
    """From (slices, rows, columns, channels), one of the first three being 1, to a picture.

    The head or the front is on top. The patient's right or front is on the left.
    """
    flat = values.shape.index(1)
    plane = values.squeeze(flat)
    directions = np.delete(affine[:3, :3], flat, axis=1).T
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    down, across = (_SAGITTAL, _CORONAL, _AXIAL)[np.abs(np.cross(*directions)).argmax()]
    if abs(directions[1, down]) > abs(directions[0, down]):
        plane, directions = plane.swapaxes(0, 1), directions[::-1]
    backwards = np.flatnonzero([directions[0, down] > 0, directions[1, across] > 0])
    return np.ascontiguousarray(np.flip(plane, tuple(backwards)))
