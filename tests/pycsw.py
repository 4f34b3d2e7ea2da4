"""A real pycsw on loopback, from its own environment (`make .pycsw/installed`)."""

import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

BIN = Path(__file__).resolve().parent.parent / ".pycsw/bin"
_LOAD = """
import sys, time
from pycsw.core import admin, config
database, home, folder = sys.argv[1:]
admin.setup_db(database, "records", home)
start = time.perf_counter()
admin.load_records(config.StaticContext(), database, "records", folder, recursive=True)
print(time.perf_counter() - start)
"""
_CONTACT = """identification_title identification_abstract identification_keywords identification_keywords_type
    identification_fees identification_accessconstraints provider_name provider_url contact_name contact_position
    contact_address contact_city contact_stateorprovince contact_postalcode contact_country contact_phone contact_fax
    contact_email contact_url contact_hours contact_instructions contact_role""".split()


def load(database, home, folder):
    """Make its tables and load the folder's records. Gives the seconds that loading took."""
    return float(
        subprocess.check_output([BIN / "python", "-W", "ignore", "-c", _LOAD, database, home, folder]).split()[-1]
    )


@contextmanager
def running(database, home, page=10, workers=1):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/csw"
        contact = "".join(f"{key}=test\n" for key in _CONTACT)
        (home / "pycsw.cfg").write_text(
            f"[server]\nhome={home}\nurl={url}\nmimetype=application/xml; charset=UTF-8\nencoding=UTF-8\n"
            f"language=en-US\nmaxrecords={page}\nprofiles=apiso\n[manager]\ntransactions=false\nallowed_ips=127.0.0.1\n"
            f"[metadata:main]\n{contact}[repository]\ndatabase={database}\ntable=records\n"
            "[metadata:inspire]\nenabled=false\n"
        )
        command = [
            BIN / "gunicorn",
            "--log-level=error",
            f"--workers={workers}",
            f"--bind=fd://{listener.fileno()}",
            "pycsw.wsgi:application",
        ]
        environment = {"PYCSW_CONFIG": str(home / "pycsw.cfg")}
        with (home / "pycsw.log").open("w") as log, subprocess.Popen(
            command, env=environment, pass_fds=[listener.fileno()], cwd=home, stdout=log, stderr=log
        ) as server:
            try:
                capabilities = {"service": "CSW", "version": "2.0.2", "request": "GetCapabilities"}
                httpx.get(url, params=capabilities, trust_env=False, timeout=60).raise_for_status()
                yield url
            finally:
                server.terminate()


@contextmanager
def holding(folder, home, page=10):
    """The address of one that holds the folder's records, in SQLite."""
    database = f"sqlite:///{home / 'pycsw.sqlite'}"
    load(database, home, folder)
    with running(database, home, page) as url:
        yield url
