"""Files from scanners and from the test suites of pydicom, Pillow and libpng."""

import pytest
from numpy.testing import assert_array_equal

from oodgate import Limits, RefusalError
from oodgate.imaging import Preprocessing, decode

PREPROCESSING = Preprocessing(size=(48, 64), channels=3, mean=(0,), std=(1,))
REFUSED = {
    "multi_frame": "SC_rgb_rle_16bit_2frame examples_ybr_color emri_small eCT_Supplemental_noname "
    "multipage",
    "not_an_image": "rtdose reportsi rtplan ExplVR_LitEndNoMeta rtstruct_noname",
    "unsupported_format": "series_ct_phantom series_ct_head_tilt series_mr_hippocampus",
}


def tensor(path):
    return PREPROCESSING(decode(path.read_bytes(), Limits()))


def test_each_single_image_has_contrast_and_each_other_file_is_refused(public_files):
    refused = {}
    for path in (*public_files.glob("formats/dicom/*"), *public_files.glob("formats/raster/*")):
        try:
            assert tensor(path).std() > 0, path.name
        except RefusalError as refusal:
            refused[path.stem] = refusal.cause
    assert refused == {name: cause for cause, names in REFUSED.items() for name in names.split()}


@pytest.mark.parametrize(
    "patterns", [["MR_small*"], ["color-p?.dcm"], ["CT_small*", "no_preamble*"], ["*cropped.tif"]]
)
def test_twins_give_one_tensor(public_files, patterns):
    first, *others = (tensor(f) for p in patterns for f in public_files.glob(f"formats/*/{p}"))
    assert others
    for other in others:
        assert_array_equal(other, first)


def test_a_photograph_that_is_stored_rotated_comes_out_upright(public_files):
    upright, rotated = (tensor(public_files / f"formats/raster/Landscape_{n}.jpg") for n in (1, 6))
    assert abs(upright - rotated).mean() < 0.01
