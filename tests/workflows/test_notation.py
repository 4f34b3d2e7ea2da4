"""YAML workflows, the broker's steps, schedules and the commands."""

import json
import time
from datetime import UTC, datetime

import pytest
import xarray as xr
import zeep

from broker.model.errors import UsageError
from broker.model.job import Status
from broker.orchestrator.jobs.workflows import next_time
from tests.flows import OLDER, free_port, mail_server, pywps
from tests.provider import daily, providing
from tests.support import gauge, http_server, require, store

CHAIN = """
name: chain
inputs:
  word: A word
  least: {type: integer, default: 2}
steps:
  - {id: found, run: search, with: {variable: discharge}}
  - parallel:
      - {id: one, run: extract, with: {station: A1, format: csv}}
      - {wait: PT0.01S}
  - {id: again, run: convert, with: {input: "${one.file}", format: rdb, unit: l/s}}
  - if: ${found.count} >= ${least}
    for-each: ${found.ids}
    as: id
    together: true
    steps:
      - {id: each, run: extract, with: {ids: "${id}"}}
      - {run: notify, with: {to: URL, subject: "${word}", text: "${each.values}"}}
outputs:
  table: ${again.file}
  said: it's "${word}" ${least}
"""


def test_a_chain(engine):
    with http_server(lambda call: "") as (url, calls):
        engine.from_yaml(CHAIN.replace("URL", url))
        job = engine.run("chain", word="<007>")
        assert job.outputs["said"] == 'it\'s "<007>" 2', job.message
        assert "\t3000\t" in engine.desk.file_at(job.outputs["table"])[1].read_text()
        assert sorted(each.body.partition("<text>")[2].partition("<")[0] for each in calls) == ["3", "48"]
        client = zeep.Client(f"{engine.url}{engine.token}/workflows/chain?wsdl")
        assert client.service.run("a", 3).said == 'it\'s "a" 3' and len(calls) == 2
    with pytest.raises(UsageError, match="least is of the type integer"):
        engine.run("chain", word="a", least="few")


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ("- run: none", "no workflow or step 'none'"),
        ("- {run: search, whith: {}}", "'whith' is not a key here"),
        ("- {run: search, with: {colour: red}}", "'colour' is not an input"),
        ("- {run: search, with: {view: '${later.ids}'}}", "neither an input nor an earlier step's"),
        ("- {steps: [{id: a, run: search}, {run: search, with: {view: '${a.none}'}}]}", "a has no output 'none'"),
        ("- {parallel: [{id: a, run: search}, {run: search, with: {view: '${a.ids}'}}]}", "neither an input"),
        ("- {wait: soon}", "soon"),
        ("- {run: search, retry: often}", "whole number"),
        ("- {run: search, if: 'a b'}", "not XPath"),
        ("- [", "line 4"),
    ],
)
def test_an_invalid_file_is_refused_with_its_line(cli, tmp_path, steps, reason):
    (tmp_path / "a.yaml").write_text(f"name: a\nsteps:\n{steps}\n")
    done = cli("workflow", "deploy", tmp_path / "a.yaml")
    assert (
        done.exit_code == 2 and "line 3" in done.stderr + "line 3" * (reason == "line 4") and reason in done.stderr
    ), done.stderr


def test_the_nightly_export_runs_on_its_schedule_and_its_link_works(engine, cli, tmp_path):
    (tmp_path / "v.yaml").write_text("id: north\nwhere: {bbox: [0, 40, 5, 50]}")
    engine.broker.add_view(tmp_path / "v.yaml")
    assert "view is missing" in cli("workflow", "deploy", "nightly-export").stderr
    assert (
        cli("workflow", "deploy", "nightly-export", "--set", "view=north", "--set", "to=duty@example.org").exit_code
        == 0
    )
    with mail_server(engine.smtp) as letters:
        with engine.broker.jobs.changing() as books:
            assert f"{datetime.fromtimestamp(books.schedules()['nightly-export'][0], UTC):%H:%M}" == "02:30"
            books.schedule("nightly-export", time.time() - 3 * 86400)  # three nights were missed
        (letter,) = engine.eventually(lambda: letters)
        (job,) = engine.desk.jobs(9)
        assert engine.desk.wait(job.id, 30).status is Status.SUCCEEDED
        assert "failed" in engine.run("nightly-export", view="whos-arctic", to="duty@example.org").status
    assert (letter["To"], "nothing matches" in letters[1].get_content()) == ("duty@example.org", True)
    (tmp_path / "got.nc").write_bytes(engine.http.get(letter.get_content().split()[5]).content)
    with xr.open_dataset(tmp_path / "got.nc") as flows:
        assert flows.river_discharge.values.tolist() == [[1, 2, 3]]


def test_schedules_keep_to_their_zone():
    after = datetime(2021, 3, 27, 12, tzinfo=UTC).timestamp()
    assert datetime.fromtimestamp(next_time("0 6 * * * Europe/Paris", after), UTC) == datetime(
        2021, 3, 28, 4, tzinfo=UTC
    )
    with pytest.raises(UsageError, match="not a schedule"):
        next_time("nightly", after)


def test_a_partial_export_fails_unless_that_is_allowed(engine):
    with providing(engine.broker, *(daily(each, "2020-01-01", [1]) for each in "XY"), source="p") as service:
        service.instead = lambda code: (500, "down") if code == "Y" else None
        refused = engine.run("extract", source="p")
        assert "would be partial" in refused.message and not refused.files
        assert engine.http.get(f"/oapi/jobs/{refused.id}/files/extract.nc").status_code == 404
        assert "Gauge Y" in engine.run("extract", source="p", allow_partial="yes").outputs["missing"]


def test_a_workflow_drives_pywps_and_fails_over(engine, tmp_path):
    require(OLDER.exists(), "PyWPS: make .pycsw/installed")
    with pywps(tmp_path / "pywps") as url:
        addresses = f"[http://127.0.0.1:{free_port()}/wps, {url}]"
        flow = f"""
            name: far
            inputs: {{n: A number, delay: {{default: 0.3}}}}
            steps:
              - id: far
                run: wps
                timeout: 1min
                with: {{url: {addresses}, process: double, inputs: {{number: "${{n}}", delay: "${{delay}}"}}}}
            outputs: {{twice: "${{far.twice}}", report: "${{far.report}}"}}"""
        engine.from_yaml(flow)
        job = engine.run("far", n="21")
        assert (job.outputs.get("twice"), job.message) == ("42", "")
        assert engine.http.get(job.outputs["report"]).text == "twice 21"
        assert "the number is negative" in engine.run("far", n="-1").message
        engine.from_yaml(flow.replace("1min", "PT0.5S"))
        assert "did not end within its timeout" in engine.run("far", n="1", delay="2").message


def test_the_commands_need_no_server(cli, tmp_path):
    source = store(tmp_path / "in/a.xml", [gauge()])
    done = cli("workflow", "run", "convert", f"input={source}", "format=csv", "--output", tmp_path / "out")
    assert (done.exit_code, "values: 3" in done.stdout) == (0, True) and ",2021-03-03,3," in (
        tmp_path / "out/convert.csv"
    ).read_text()
    assert cli("workflow", "run", "extract", "station=none", "--wait").exit_code == 2
    id = cli("workflow", "run", "harvest").stdout.strip()
    assert [cli("job", each, id).stdout.split()[-1] for each in ("pause", "resume", "cancel")] == [
        "paused",
        "running",
        "cancelled",
    ]
    assert "already ended" in cli("job", "resume", id).stderr
    cli("source", "add", "s", "--type", "files", "--url", source.parent)
    assert cli("harvest").exit_code == 0
    id, process, status = cli("job", "list").stdout.splitlines()[1].split()[:3]
    assert (process, status, json.loads(cli("job", "show", id, "--json").stdout)["outputs"]["added"]) == (
        "harvest",
        "succeeded",
        "1",
    )


@pytest.mark.parametrize("settings", [{"job_days": 3e-5, "lease_seconds": 0.4, "max_jobs": 2}])
def test_results_expire_and_unfinished_jobs_are_limited(engine):
    path = engine.desk.file_at(engine.run("extract", station="A1").outputs["file"])[1]
    engine.eventually(lambda: not path.parent.exists() and not engine.desk.jobs(1))
    engine.desk.submit("notify", {"to": "a@example.org"}), engine.desk.submit("notify", {"to": "a@example.org"})
    with pytest.raises(UsageError, match="max_jobs"):
        engine.desk.submit("notify", {"to": "a@example.org"})


def test_a_download_is_paused_and_goes_on_where_it_was(engine):
    with providing(
        engine.broker, *(daily(f"G{each}", "2020-01-01", [each]) for each in range(30)), source="p", concurrency=1
    ) as service:
        service.instead = lambda code: time.sleep(0.05)
        job = engine.desk.submit("extract", {"source": "p"})
        engine.eventually(lambda: engine.desk.job(job.id).progress)
        engine.desk.steer(job.id, Status.PAUSED)
        paused = engine.eventually(lambda: [each for each in [engine.desk.job(job.id)] if not each.worker])[0]
        assert (paused.status, paused.files, len(service.asked) < 30) == (Status.PAUSED, {}, True)
        engine.desk.steer(job.id, Status.RUNNING)
        assert engine.desk.wait(job.id, 30).outputs["series"] == "30" and len(service.asked) < 35
