import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support.pictures import encode, normal, strange
from tests.support.programs import serving, wait_for


def test_each_scrape_counts_all_workers_also_after_one_is_killed(bundle):
    files = [encode(normal(1))] * 150 + [encode(strange(0))] * 50
    with serving(bundle, "--workers=4") as server, ThreadPoolExecutor(16) as pool:
        wait_for(lambda: server.log.count("initialized") == 4)
        list(pool.map(lambda file: server.client.post("/v1/predict", content=file), files))

        def counts():
            return (
                server.metric("oodgate_predictions_total"),
                server.metric("oodgate_flags_total"),
                server.metric("oodgate_request_duration_seconds_count", route="/v1/predict"),
                server.metric("oodgate_info"),
            )

        assert {counts() for _ in range(20)} == {(200, 50, 200, 1)}
        server.workers[0].kill()
        wait_for(lambda: server.log.count("initialized") == 5)
        assert {counts() for _ in range(20)} == {(200, 50, 200, 1)}


def test_a_port_that_is_taken_is_named(run, bundle):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in run(
            "serve", bundle, "--port", port, code=1
        )
