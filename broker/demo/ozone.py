"""A generated grid of total ozone, in NASA's text format. Its header says that it is generated."""

from datetime import date
from pathlib import Path

import numpy as np

from broker.files import save

DAY = date(2020, 9, 24)


def write_generated(folder: Path, day: date = DAY, step: float = 1) -> Path:
    """A lobed hole inside a collar, with a polar night."""
    x, y = np.arange(-180 + step / 2, 180, step), np.arange(-90 + step / 2, 90, step)
    angle, from_pole = np.radians(x), (y + 90)[:, None]
    edge = 26 + 4 * np.cos(angle + 0.6) + 2.5 * np.cos(3 * angle)
    collar = (70 + 45 * np.cos(angle - 2.2)) * np.exp(-(((from_pole - edge - 13) / 13) ** 2))
    values = 275 + collar - 160 / (1 + np.exp((from_pole - edge) / 3.5)) + 6 * np.sin(5 * angle + from_pole / 5)
    lines = [
        f" Day: {day:%j %b %d, %Y}    GENERATED DATA, NOT MEASURED    GEN:00:000",
        f" Longitudes: {len(x):4} bins centered on {-x[0]:g} W to {x[-1]:g} E  ({step:.2f} degree steps)",
        f" Latitudes : {len(y):4} bins centered on {-y[0]:g} S to {y[-1]:g} N  ({step:.2f} degree steps)",
    ]
    for latitude, row in zip(y, np.where(from_pole < 5, 0, values).astype(int).tolist(), strict=True):
        text = "%3d" * len(row) % tuple(row)
        lines += (" " + text[start : start + 75] for start in range(0, len(text), 75))
        lines[-1] += f"   lat = {latitude:7.3f}"
    folder.mkdir(parents=True, exist_ok=True)
    save(["\n".join(lines).encode() + b"\n"], path := folder / f"generated_ozone_{day:%Y%m%d}.txt")
    return path
