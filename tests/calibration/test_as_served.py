import numpy as np

from tests.support.volumes import scan, write_scans


def test_scans_that_serving_would_always_flag_certify_nothing(run, tmp_path):
    def with_a_gap(seed):
        voxels = scan(seed).astype(np.float32)
        voxels[0, 0, 0] = np.nan
        return voxels

    train = write_scans(tmp_path / "train", range(6))
    gappy = write_scans(tmp_path / "calibration", range(10, 16), with_a_gap)
    flags = "--train", train, "--calibration", gappy, "--out", tmp_path / "bundle"
    assert "some voxels are NaN" in run("calibrate", *flags, code=2)
