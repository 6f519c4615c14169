"""Two replicas on one PostgreSQL, and what they do when a part fails."""

import math
import sqlite3

from tests.support.load import assert_right, logged_ids, under_load
from tests.support.pictures import normal_files, strange_files
from tests.support.programs import serving, wait_for


def test_replicas_agree_and_killing_one_loses_no_verdict(bundle, guard, shared_log):
    with serving(bundle, env=shared_log) as one, serving(bundle, env=shared_log) as two:
        for number, file in enumerate(strange_files(8)):
            (one, two)[number % 2].send([file], "ct")
            (one, two)[number % 2].send([file], "mr", case="the same study")
        assert one.source("ct") == two.source("ct")
        assert (one.source("ct")["state"], two.source("mr")["cases"]) == ("alarm", 1)
        with under_load(one) as load:
            one.kill()
        assert two.source("ct")["state"] == "alarm"
        assert "secret" not in two.log
    assert_right(load, guard)
    assert load.ids <= logged_ids(shared_log["OODGATE_LOG_URL"])


def assert_predicts_blind(server):
    assert all(reply["ood"]["flagged"] for reply in server.send(strange_files(5), "ct"))
    assert server.metric("oodgate_unrecorded_total") == 5
    assert server.source("ct")["state"] == "unknown"
    assert server.metric("oodgate_log_up") == 0
    assert math.isnan(server.metric("oodgate_shift_alarm", source="ct"))


def assert_recovers(server):
    files = normal_files(1)
    wait_for(lambda: server.send(files, "ct", "retries") and server.metric("oodgate_log_up"))
    assert server.source("ct")["state"] == "quiet"


def test_predictions_go_on_while_postgresql_is_stopped(bundle, postgres, shared_log):
    with serving(bundle, env=shared_log) as server:
        server.send(normal_files(1), "ct")
        postgres.stop()
        try:
            assert_predicts_blind(server)
            assert server.client.get("/v1/decisions").status_code == 503
            with serving(bundle, env=shared_log) as latecomer:
                assert "prediction" in latecomer.send(normal_files(1))[0]
        finally:
            postgres.start()
        assert_recovers(server)


def test_predictions_go_on_while_postgresql_hangs(bundle, postgres, shared_log):
    with serving(bundle, env=shared_log) as server:
        server.send(normal_files(1), "ct")
        frozen = postgres.processes
        try:
            for process in frozen:
                process.suspend()
            assert_predicts_blind(server)
        finally:
            for process in frozen:
                process.resume()
        assert_recovers(server)


def test_recording_resumes_as_soon_as_a_stall_is_over(bundle, tmp_path):
    with serving(bundle, f"--state={tmp_path}") as server:
        log = sqlite3.connect(tmp_path / "decisions.sqlite", isolation_level=None)
        log.execute("BEGIN IMMEDIATE")
        (stalled,) = server.send(normal_files(1))
        log.execute("COMMIT")
        wait_for(lambda: stalled["id"] in logged_ids(tmp_path))
        assert {r["id"] for r in server.send(normal_files(5))} <= logged_ids(tmp_path)


def test_an_export_creates_nothing_in_a_database_that_has_no_log(postgres, run, tmp_path):
    assert "holds no log" in run(
        "log", postgres.new_database(), "--out", tmp_path / "a.csv", code=1
    )


def test_a_log_that_can_be_read_but_takes_no_verdict_is_not_quiet(bundle, tmp_path):
    with serving(bundle, f"--state={tmp_path}") as server:
        server.send(normal_files(1), "ct")
        log = sqlite3.connect(tmp_path / "decisions.sqlite", isolation_level=None)
        log.execute(
            "CREATE TRIGGER t BEFORE INSERT ON oodgate_decisions "
            "BEGIN SELECT RAISE(FAIL, 'full'); END"
        )
        assert_predicts_blind(server)
        log.execute("DROP TRIGGER t")
        assert_recovers(server)
