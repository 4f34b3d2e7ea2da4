"""Backups, formats, and damage."""

import resource
import sqlite3
import threading
import time
from contextlib import closing, contextmanager

import pytest

from broker import Broker, BrokerError
from broker.registry import state
from tests.provider import daily
from tests.sensors.messages import insertion, observation, sensor
from tests.support import eventually, gauge, server, serving


def test_a_backup_that_is_made_among_writes_holds_all_that_was_acknowledged(engine, cli, tmp_path):
    token, done, acknowledged = f"/token/{engine.broker.add_token('p', ['publish'])}", threading.Event(), []
    engine.http.post(f"{token}/sos", content=sensor()).raise_for_status()
    job = engine.run("extract", source="s", format="csv")
    engine.from_yaml("name: later\nsteps: [{wait: PT1H}]")
    waiting = engine.desk.submit("later", {})

    def push():
        while not done.is_set():
            body = insertion(observation(f"{1000 + 900 + len(acknowledged)}-01-01T00:00:00Z", len(acknowledged)))
            acknowledged.append(engine.http.post(f"{token}/sos", content=body).raise_for_status())
            time.sleep(0.05)

    (pusher := threading.Thread(target=push)).start()
    try:
        earlier = eventually(lambda: len(acknowledged))
        assert cli("backup", tmp_path / "b.zip").exit_code == 0
    finally:
        done.set()
        pusher.join()
    assert "--replace" in cli("restore", tmp_path / "b.zip").stderr
    assert "3 records" in cli("--home", tmp_path / "new", "restore", tmp_path / "b.zip").output
    with Broker(tmp_path / "new") as restored, serving(restored) as http:
        values = restored.get(station="G7").river_discharge.values[0].tolist()
        assert len(values) >= earlier and values == list(range(len(values)))
        (name,) = (each for each in job.files if each.endswith(".csv"))
        assert http.get(path := f"/oapi/jobs/{job.id}/files/{name}").content == engine.http.get(path).content != b""
        assert not restored.gate().desk.job(waiting.id).status.final and http.get(f"{token}/oapi").is_success


def test_half_a_backup_changes_nothing(broker, publish, cli, tmp_path):
    publish("s", gauge())
    cli("backup", path := tmp_path / "b.zip")
    whole = path.read_bytes()
    for spoiled in (whole[: len(whole) // 2], whole[:900] + bytes(50) + whole[950:], b""):
        path.write_bytes(spoiled)
        assert "no whole backup" in cli("restore", path, "--replace").stderr and broker.search().total == 1


def contents(home):
    return {each.name: each.read_bytes() for each in home.glob("*.sqlite")}


@pytest.mark.parametrize("name", ["state", "catalogue", "cache"])
def test_a_home_of_a_newer_release_is_refused_untouched(tmp_path, cli, name):
    Broker(home := tmp_path / "home").close()
    with closing(sqlite3.connect(home / f"{name}.sqlite")) as database:
        database.executescript("UPDATE format SET version = 999" if name == "state" else "PRAGMA user_version = 999")
    before, result = contents(home), cli("search", "rain")
    assert (result.exit_code, contents(home)) == (
        1,
        before,
    ) and f"{name}.sqlite was written by a newer" in result.stderr


def test_a_migration_happens_whole_or_not_at_all(broker, monkeypatch):
    def names():
        with closing(sqlite3.connect(broker.home / "state.sqlite")) as database:
            return [each for each, in database.execute("SELECT name FROM sqlite_master WHERE name LIKE 'added%'")]

    token, now = broker.add_token("t"), state.FORMAT_VERSION
    steps = [lambda connection, at=at: connection.exec_driver_sql(f"CREATE TABLE added{at} (a)") for at in range(2)]
    monkeypatch.setattr(state, "FORMAT_VERSION", now + 2)
    monkeypatch.setattr(state, "MIGRATIONS", {now: steps[0], now + 1: steps[0]})
    with pytest.raises(BrokerError, match="already exists"):
        Broker()
    assert names() == []
    state.MIGRATIONS[now + 1] = steps[1]
    assert [Broker().caller(token).name for _ in range(2)] == ["t", "t"] and names() == ["added0", "added1"]


@pytest.mark.parametrize("damage", ["overwritten", "cut", "one value"])
def test_a_corrupt_cache_gives_the_right_values_and_heals(broker, provide, damage):
    service = provide(daily("A", "2001-01-01", numbers := [each / 7 for each in range(5000)]))
    broker.get(source="s")
    broker.close()
    with closing(sqlite3.connect(path := broker.home / "cache.sqlite")) as database:
        (inner,) = database.execute(
            "SELECT substr(data, length(data) / 2, 8) FROM contents ORDER BY -length(data)"
        ).fetchone()
    data = path.read_bytes()
    path.write_bytes({"overwritten": b"x" * len(data), "cut": data[:20000]}.get(damage, data.replace(inner, bytes(8))))
    with Broker() as again:
        for _ in range(3):
            asked = len(service.asked)
            assert again.get(source="s").river_discharge.values[0].tolist() == numbers
    assert len(service.asked) == asked > 1


@contextmanager
def full_disk(pid):
    """No file of that process can grow, or be rewritten beyond its first bytes."""
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process")
def test_a_full_disk_gives_clear_errors_and_no_damage(broker, provide):
    provide(daily("A", "2001-01-01", range(500)))
    token = f"/token/{broker.add_token('a', ['admin'])}"
    writes = [
        lambda: http.post(f"{token}/sos", content=sensor()),
        lambda: http.post(f"{token}/admin/tokens", json={"name": "new"}),
        lambda: http.post("/oapi/processes/extract/execution", json={"inputs": {"source": "s"}}),
        lambda: http.get("/om-api/observations?includeData=true&provider=s&beginPosition=2001-01-02"),
    ]
    with server(broker.home) as http:
        assert http.get("/om-api/features").json()["total"] == 1
        with full_disk(http.process.pid):
            for reply in (each() for each in writes):
                assert reply.status_code == 503 and "cannot be used" in reply.text, reply.text
            assert http.get("/om-api/features").json()["total"] == 1
        assert [each().status_code for each in writes] == [200] * 4
    for name in contents(broker.home):
        with closing(sqlite3.connect(broker.home / name)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
