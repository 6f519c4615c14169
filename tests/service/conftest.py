import pytest

from tests.support.programs import serving


@pytest.fixture(scope="session")
def service(bundle):
    """One worker with low limits, given by flag and by environment."""
    limits = {"OODGATE_MAX_BYTES": "2000000", "OODGATE_MAX_FILES": "40"}
    with serving(bundle, "--max-pixels=1000000", "--upload-timeout=1", env=limits) as server:
        yield server
