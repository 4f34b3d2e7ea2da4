"""The map that a request describes: its system, its box and its pixels."""

import io
import re
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from broker.model.errors import BadParameter, UsageError, blaming
from broker.profilers.parameters import Parameters, listed
from broker.profilers.projections import (
    DEGREES,
    MERCATOR,
    MERCATOR_WIDTH,
    OTHER_NAMES,
    SERVED,
    Coordinates,
    in_degrees,
    projected,
)

MAX_SIDE = 4096
FORMATS = ("image/png", "image/jpeg", "image/gif")


class Canvas(NamedTuple):
    code: int
    west: float
    north: float
    pixel: tuple[float, float]  # its width and height, in the system's unit
    size: tuple[int, int]

    @classmethod
    def asked(cls, call: Parameters, version: str) -> "Canvas":
        match = re.fullmatch(r"(?i)EPSG:(\d{4,6})|CRS:(84)", call.required("crs"))
        code = int(match[1] or match[2]) if match else 0
        if OTHER_NAMES.get(code, code) not in SERVED:
            known = ", ".join(f"EPSG:{each}" for each in SERVED)
            raise BadParameter(
                "crs", f"the system is CRS:84, {known}", f"Invalid{'CRS' if version == '1.3.0' else 'SRS'}"
            )
        with blaming("bbox"):
            try:
                sides = [float(each) for each in listed(call.required("bbox"))]
                west, south, east, north = (
                    sides[at ^ (code == DEGREES and version == "1.3.0")] for at in range(len(sides))
                )
            except (ValueError, IndexError):
                raise UsageError("it is four numbers") from None
            if not (1e-9 < east - west < 1e10 and 1e-9 < north - south < 1e10):
                raise UsageError("its lower corner comes first, and it has a width and a height")
        width, height = (call.count(side, 1, 0) if call.required(side) else 0 for side in ("width", "height"))
        if max(width, height) > MAX_SIDE:
            raise BadParameter("width", f"a map is at most {MAX_SIDE} pixels a side")
        return cls(
            OTHER_NAMES.get(code, code), west, north, ((east - west) / width, (north - south) / height), (width, height)
        )

    @property
    def corner(self) -> tuple[float, float]:
        """In pixels from the system's origin, on which all tiles of one scale agree."""
        return self.west / self.pixel[0], -self.north / self.pixel[1]

    def pixels(self, longitude: Coordinates, latitude: Coordinates) -> tuple[Coordinates, Coordinates]:
        """From the map's upper left corner. A map that passes 180 degrees shows what lies beyond."""
        x, y = projected(self.code, longitude, latitude)
        if world := {DEGREES: 360, MERCATOR: MERCATOR_WIDTH}.get(self.code):
            middle = self.west + self.pixel[0] * self.size[0] / 2
            x = x + world * np.round((middle - x) / world)
        return (x - self.west) / self.pixel[0], (self.north - y) / self.pixel[1]

    def degrees(self, column: Coordinates, row: Coordinates) -> tuple[Coordinates, Coordinates]:
        """Of the middle of those pixels."""
        return in_degrees(
            self.code, self.west + (column + 0.5) * self.pixel[0], self.north - (row + 0.5) * self.pixel[1]
        )


def encoded(image: Any, format: str) -> bytes:
    output, kind = io.BytesIO(), format.removeprefix("image/")
    (image.convert("RGB") if kind == "jpeg" else image).save(output, kind, compress_level=1)
    return output.getvalue()


def blank(size: tuple[int, int], colour: Any = 0) -> Any:
    return Image.new("RGBA", size, colour)
