"""The package, installed as a user would, away from the checkout."""

import re
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.support import ROOT


def run(*command, cwd):
    subprocess.run(command, check=True, cwd=cwd)


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_and_serves_from_an_installed_package(tmp_path, origin):
    copy = tmp_path / "copy"
    listed = subprocess.check_output(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    pip = (tmp_path / "venv/bin/python", "-m", "pip", "--quiet")
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", copy, cwd=tmp_path)
        run(*pip, "install", *(tmp_path / "dist").iterdir(), cwd=tmp_path)
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "test"],
        ):
            run("git", *words, cwd=copy)
        run(*pip, "install", f"git+{copy.as_uri()}", cwd=tmp_path)
    shutil.rmtree(copy)

    command = [tmp_path / "venv/bin/hydrobroker", "demo", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, encoding="utf-8") as demo:
        try:
            address = next(line for line in demo.stdout if line.startswith("Serving on")).split()[2]
            page = httpx.get(address, trust_env=False).text
            for path in re.findall(r'"(/portal/[^"]+)"', page):
                assert httpx.get(address + path, trust_env=False).status_code == 200
            assert "vendor/leaflet.js" in page
            query = "observedProperty=débit&ontology=whos&includeData=true"
            reply = httpx.get(f"{address}/view/whos-plata/om-api/observations?{query}", trust_env=False, timeout=60)
            assert [len(member["result"]["points"]) for member in reply.json()["member"]] == [730] * 3
        finally:
            demo.terminate()
