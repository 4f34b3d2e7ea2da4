"""Where a workflow puts a file on its way to being processed. It enters no catalogue, and only its owner sees it.

A sensor here is a finished job whose results are its files, so it has a job's links, rights and expiry.
"""

import hashlib
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import json

from broker.formats.sensors import Insertion
from broker.model.errors import BadParameter, Unauthorised
from broker.model.job import Job, Lane, Status
from broker.model.sensor import Reference, Sensor
from broker.orchestrator.jobs.engine import Jobs
from broker.orchestrator.jobs.process import Task
from broker.orchestrator.publisher import check_insertion, known_sensor
from broker.registry.tokens import Caller, Role

if TYPE_CHECKING:
    from broker.orchestrator.jobs.desk import Desk

MAX_FILES = 100


class Staging:
    def __init__(self, jobs: Jobs, desk: "Desk", caller: Caller) -> None:
        if not (caller.may(Role.RUN) or caller.job_hosts is not None):
            raise Unauthorised("this needs a token with the run role")
        self._jobs, self._desk, self._caller = jobs, desk, caller

    def _id(self, procedure: str) -> str:
        return self._jobs.derived_id("staged", self._caller.key, procedure)

    def _job(self, procedure: str) -> tuple[Job, Sensor]:
        with self._jobs.ledger.reading() as books:
            job = books.job(self._id(procedure))
        sensor = known_sensor(json.decode(job.asked[""], type=Sensor) if job else None, procedure)
        assert job
        return job, sensor

    def insert_sensor(self, sensor: Sensor) -> Sensor:
        job = Job(process="keep", lane=Lane.DATA, id=self._id(sensor.procedure), owner=self._caller.key, label="staged")
        job.status, job.shared, job.asked = Status.SUCCEEDED, True, {"": json.encode(sensor).decode()}
        job.expires = time.time() + self._jobs.home.settings.job_days * 86400
        with self._jobs.changing() as books:
            if not books.job(job.id):
                books.save(job, new=True)
        return self._job(sensor.procedure)[1]

    def delete_sensor(self, procedure: str) -> None:
        self._jobs.remove(self._job(procedure)[0].id)

    def insert(self, insertion: Insertion) -> None:
        check_insertion(insertion, {each.procedure: self._job(each.procedure)[1] for each in insertion.subjects})
        if insertion.measured:
            raise BadParameter("observation", "only references to files are staged; values go to sos itself")
        for each in insertion.references:
            job = self._job(each.subject.procedure)[0]
            name = hashlib.sha256(json.encode(each._replace(link=""))).hexdigest()[:16] + _suffix(each.link)
            if len(job.files.keys() - {name}) >= MAX_FILES:
                raise BadParameter("observation", f"a sensor has at most {MAX_FILES} staged files")
            task = Task(self._jobs, job, bool)
            public = self._desk.obtain(each.link, task.folder / name)
            link = task.offer(task.folder / name, "application/octet-stream")
            with self._jobs.changing() as books:
                if now := books.job(job.id):
                    now.files[name], now.shared = job.files[name], now.shared and public
                    now.asked[name] = json.encode(each._replace(link=link)).decode()
                    books.save(now)

    def references(self, procedure: str) -> list[Reference]:
        """With their addresses below the broker's."""
        job = self._job(procedure)[0]
        found = (json.decode(job.asked[name], type=Reference) for name in job.files)
        return [each._replace(link=each.link[each.link.rindex("/oapi/") :]) for each in found]


def _suffix(link: str) -> str:
    return suffix if (suffix := Path(link).suffix)[1:].isalnum() and suffix.isascii() and len(suffix) < 10 else ""
