"""A large picture is windowed and resized in bands, which must not change its tensor."""

from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibration.sets.reading import read_tensor
from oodgate import Limits, RefusalError
from oodgate.data import Sample
from oodgate.imaging import Image, Intensity, Preprocessing
from oodgate.imaging.image import Curve
from oodgate.imaging.preprocessing import bands, pictures

SIGMOID = Curve(np.linspace(-900, 900, 50), 1 / (1 + np.exp(-np.linspace(-4, 4, 50))))


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
@pytest.mark.parametrize(
    ("shape", "dtype", "intensity"),
    [
        ((301, 517, 1), "u2", "auto"),
        ((517, 301, 1), "i2", "auto"),
        ((200, 300, 3), "u2", "percentile:1,99"),
        ((200, 300, 1), "u1", "window:20,200"),
        ((200, 300, 1), "f4", "minmax"),
        ((150, 20, 1), "i4", "auto"),
        ((30, 40, 1), "u2", "auto"),
    ],
)
def test_the_tensor_is_the_same_to_the_last_bit_and_the_fast_one_to_rounding(
    shape, dtype, intensity, resize, interpolation, monkeypatch
):
    lowest = 0 if dtype.startswith("u") else -1000
    image = Image(np.random.default_rng(0).uniform(lowest, 1000, shape).astype(dtype), SIGMOID)
    settings = {"intensity": intensity, "resize": resize, "interpolation": interpolation}
    preprocessing = Preprocessing(
        size=(50, 60), channels=3, mean=(0.4,), std=(0.2,), crop_fraction=0.875, **settings
    )
    whole = preprocessing(image)
    monkeypatch.setattr(pictures, "_MIN_VALUES_FOR_BANDS", 0)
    monkeypatch.setattr(bands, "_PIXELS_PER_BAND", 10_000)
    monkeypatch.delattr(Intensity, "__call__")  # which windows a whole picture
    assert_array_equal(preprocessing(image), whole)
    assert_allclose(0.2 * preprocessing.prepare(image), 0.2 * whole, rtol=0, atol=5e-7)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("value", [3217, 3400, 4000])
def test_a_large_blank_picture_is_refused_despite_rounding(value, interpolation):
    image = Image(np.full((7000, 400, 1), value, "u2"), Curve.ramp(499.5, 3499.5))
    preprocessing = Preprocessing(
        size=(32, 32), channels=1, mean=(0,), std=(1,), interpolation=interpolation
    )
    with pytest.raises(RefusalError) as refusal:
        preprocessing.prepare(image)
    assert refusal.value.code == "blank_image"


@pytest.mark.parametrize(
    ("dtype", "black", "width"), [("u2", 30_000.3, 40), ("f8", 1e6 + 0.1, 1), ("i4", 2**30, 200)]
)
def test_a_narrow_window_far_from_zero_loses_no_precision(dtype, black, width):
    values = np.random.default_rng(0).uniform(black, black + width, (1100, 1000, 1)).astype(dtype)
    image = Image(values, Curve.ramp(black, black + width))
    preprocessing = Preprocessing(size=(50, 60), channels=1, mean=(0,), std=(1,))
    assert_allclose(preprocessing.prepare(image), preprocessing(image), rtol=0, atol=5e-7)


def test_a_large_picture_with_one_faint_pixel_is_not_blank():
    values = np.zeros((1100, 1000, 1), "u2")
    values[500, 500] = 100
    preprocessing = Preprocessing(size=(50, 60), channels=1, mean=(0,), std=(1,))
    assert 1e-6 < preprocessing.prepare(Image(values, Curve.ramp(0, 65535))).max() < 1e-5


def test_calibration_fingerprints_the_exact_tensor_of_a_large_picture(tmp_path):
    pixels = np.random.default_rng(0).integers(2**16, size=(1100, 1000), dtype="u2")
    PIL.Image.fromarray(pixels).save(tmp_path / "large.png")
    preprocessing = Preprocessing(size=(50, 60), channels=1, mean=(0,), std=(1,))
    row = SimpleNamespace(sample=Sample(tmp_path / "large.png"))
    whole = PIL.Image.fromarray((pixels / 65535).astype("f4")).resize((60, 50), PIL.Image.BILINEAR)
    assert_array_equal(read_tensor(row, preprocessing, Limits())[0], whole)
