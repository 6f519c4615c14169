import pytest

from tests.release import freeze, snapshots
from tests.release.interface import SURFACES

BREAK = """\
This breaks users of a release: the lines with a `-` no longer hold. Bring them back, beside any
new name. If the break is meant for a new major version, record it with
`python -m tests.release.freeze --allow-breaks`."""
ADDITION = """\
This only adds to the interface, and will have to stay once it is released. Record it with
`python -m tests.release.freeze`, and commit what that writes."""


@pytest.mark.parametrize("surface", SURFACES)
def test_the_interface_is_as_released(surface):
    before, after = snapshots.released(surface), snapshots.current(surface)
    if before != after:
        advice = ADDITION if before <= after else BREAK
        pytest.fail(f"{advice}\n\n{snapshots.difference(before, after)}", pytrace=False)


def test_freezing_records_an_addition_but_no_break_and_keeps_the_formats(monkeypatch, tmp_path):
    monkeypatch.setattr(snapshots, "FOLDER", tmp_path)
    monkeypatch.setattr(freeze, "SURFACES", ["detectors", "variables"])
    monkeypatch.setattr(freeze, "_replace", lambda folder, _: pytest.fail(f"would write {folder}"))
    snapshots.write("detectors", {"msp"})
    snapshots.write("variables", {"OODGATE_GONE"})
    with pytest.raises(SystemExit, match=r"of variables: .* --allow-breaks"):
        freeze.freeze()
    assert snapshots.released("detectors") > {"msp"}
    assert snapshots.released("variables") == {"OODGATE_GONE"}
