"""PostgreSQL, Redis, OpenSearch and mosquitto on loopback. `.ci/run` installs them."""

import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.flows import free_port
from tests.support import ROOT, require

OPENSEARCH = ROOT / ".opensearch/libexec/opensearch"
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None)
MOSQUITTO = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")
USER = "nobody" if os.geteuid() == 0 else None  # two of them will not run as root


class Daemon:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        folder.mkdir()
        self.prepare()
        if USER:
            subprocess.run(["chown", "-R", USER, folder], check=True)

    def prepare(self):
        pass

    def start(self):
        with (self.folder / "output").open("ab") as log:
            environment = os.environ | {"OPENSEARCH_JAVA_OPTS": "-Xms1g -Xmx1g", "OPENSEARCH_TMPDIR": str(self.folder)}
            self.process = subprocess.Popen(
                self.command(), user=USER, cwd=self.folder, stdout=log, stderr=log, env=environment
            )
        deadline = time.monotonic() + 180
        while not self.is_up():
            assert self.process.poll() is None and time.monotonic() < deadline, (self.folder / "output").read_text()
            time.sleep(0.1)

    def is_up(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))

    def stop(self):
        """With no warning."""
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()


class Redis(Daemon):
    def command(self):
        require(shutil.which("redis-server"), "Redis")
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]


class Mosquitto(Daemon):
    def prepare(self):
        require(MOSQUITTO, "mosquitto")
        lines = f"listener {self.port} 127.0.0.1\nallow_anonymous true\npersistence true\nuser nobody\n"
        (self.folder / "conf").write_text(lines)

    def command(self):
        return [MOSQUITTO, "-c", "conf"]

    def stop(self):
        self.process.terminate()  # so that it saves its subscribers' sessions
        self.process.wait()


class Postgres(Daemon):
    def command(self):
        require(POSTGRES, "PostgreSQL")
        if not (data := self.folder / "data").exists():
            creation = ["--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", data]
            subprocess.run(
                [POSTGRES.with_name("initdb"), *creation], check=True, user=USER, cwd=self.folder, capture_output=True
            )
        return [
            POSTGRES,
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            self.folder,
            "-c",
            "max_connections=300",
            "-c",
            "jit=off",
        ]

    def execute(self, statement):
        return subprocess.run([POSTGRES.with_name("psql"), self.url(), "-c", statement], capture_output=True).returncode

    def url(self, name="postgres"):
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def is_up(self):
        return not self.execute("SELECT 1")

    def stop(self):
        self.process.send_signal(3)  # as in a crash, but its children go too
        self.process.wait()


class OpenSearch(Daemon):
    def prepare(self):
        require(OPENSEARCH.is_dir() and shutil.which("java"), "OpenSearch in .opensearch, and Java")
        shutil.copytree(OPENSEARCH, self.folder / "home")
        (self.folder / "home/plugins").mkdir(exist_ok=True)

    def command(self):
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": 0,
        }
        settings |= {"cluster.routing.allocation.disk.threshold_enabled": "false"}
        java = f"OPENSEARCH_JAVA_HOME={Path(shutil.which('java')).resolve().parent.parent}"
        return [
            "env",
            java,
            self.folder / "home/bin/opensearch",
            *(f"-E{key}={value}" for key, value in settings.items()),
        ]

    def url(self):
        """Of a new index."""
        return f"http://127.0.0.1:{self.port}/test{uuid.uuid4().hex}"

    def is_up(self):
        health = f"http://127.0.0.1:{self.port}/_cluster/health?wait_for_status=yellow"
        return super().is_up() and httpx.get(health, trust_env=False, timeout=60).status_code == 200


@contextmanager
def running(*kinds):
    with TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder).chmod(0o755)
        yield [stack.enter_context(kind(Path(folder, kind.__name__))) for kind in kinds]
