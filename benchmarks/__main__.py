"""python -m benchmarks [PART]..."""

import os
import platform
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import missed

print(f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or (
    "formats",
    "files",
    "catalogue",
    "metadata",
    "providers",
    "bulk",
    "interfaces",
    "workflows",
    "sensors",
    "events",
    "portal",
    "service",
):
    with TemporaryDirectory() as folder:
        import_module(f"benchmarks.{name}").measure(Path(folder))
sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
