"""Schemathesis sends what the OpenAPI spec allows and what it forbids, and checks each reply."""

import os
import subprocess
import sys

from tests.support.programs import serving

EXAMPLES = os.environ.get("OODGATE_TEST_EXAMPLES", "20")


def test_no_request_gets_a_reply_that_the_spec_does_not_describe(bundle, tmp_path):
    with serving(
        bundle, f"--state={tmp_path}", "--api-keys=user", "--operator-keys=operator"
    ) as server:
        spec = server.client.base_url.join("/openapi.json")
        flags = "--seed=0", f"--max-examples={EXAMPLES}", "--header=X-API-Key: operator"
        command = [sys.executable, "-m", "schemathesis.cli", "run", str(spec), *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout
        assert server.metric("oodgate_requests_total", route="/v1/predict") > int(EXAMPLES)
        assert "Traceback" not in server.log
