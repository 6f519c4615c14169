import numpy as np
import pytest

from oodgate import Guard
from tests.support.pictures import encode, normal, normal_files, write_class_folders


def other_site(seed):
    return np.sort(normal(seed), axis=0)


def artefact(seed):
    pixels = other_site(seed)
    pixels[9:12, 9:12] = 255
    return pixels


def flag_rate(guard, make):
    files = (encode(make(seed)) for seed in range(5000, 5090))
    return np.mean([verdict.ood.flagged for verdict in guard.predict_many(files)])


@pytest.fixture
def recalibrate(run, bundle, tmp_path):
    def recalibrate(*flags, make=other_site, count=300):
        site = write_class_folders(tmp_path / "site", range(count), make)
        printed = run(
            "recalibrate", bundle, "--calibration", site, "--out", tmp_path / "new", *flags
        )
        return Guard.load(tmp_path / "new"), " ".join(printed.split())

    return recalibrate


def test_a_moved_threshold_accepts_the_new_site_and_says_what_that_costs(
    recalibrate, guard, tmp_path
):
    ood = write_class_folders(tmp_path / "ood", range(500, 520), other_site)
    new, printed = recalibrate("--ood", ood)
    assert "of ood, and the old one caught 100%" in printed
    assert flag_rate(guard, other_site) == 1
    assert flag_rate(new, other_site) < 0.1
    assert f"Flagged: calibration 100.0% {(new.manifest.promise.rank - 1) / 300:.1%}" in printed
    assert "--refit" in printed
    assert new.manifest.replaces == guard.bundle_id != new.bundle_id
    (file,) = normal_files(1)
    assert new.predict(file).ood.score == guard.predict(file).ood.score


def test_a_refit_stays_sharp_at_the_new_site(recalibrate):
    new, printed = recalibrate("--refit")
    assert (new.manifest.training_images, new.manifest.promise.patients) == (150, 150)
    assert flag_rate(new, other_site) < 0.1
    assert flag_rate(new, artefact) > 0.9
    assert "Warning" not in printed


def test_the_old_training_set_keeps_the_old_site_normal(recalibrate, train_folder):
    new, _ = recalibrate("--refit", "--train", train_folder)
    assert max(flag_rate(new, normal), flag_rate(new, other_site)) < 0.15


def test_a_refit_leaves_enough_patients_to_certify(recalibrate):
    new, _ = recalibrate("--refit", count=90)
    assert (new.manifest.promise.patients, new.manifest.promise.certified) == (59, True)


def test_a_classifier_that_fails_at_the_new_site_is_not_passed_over(recalibrate):
    _, printed = recalibrate(make=lambda seed: other_site(seed + (seed % 2)))
    assert "right on 50.0% of these images, and was on 100.0% before" in printed


def test_the_old_bundle_is_not_overwritten(run, bundle, calibration_folder):
    flags = ("--calibration", calibration_folder, "--out", bundle)
    assert "another folder" in run("recalibrate", bundle, *flags, code=2)
