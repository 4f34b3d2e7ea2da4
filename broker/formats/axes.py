"""Which axis comes first, by how a reference system is named."""

import re

from broker.model.errors import UsageError

# WGS 84, and the continental datums that agree with it to within metres.
_DEGREES = {"4326", "4979", "4258", "4269", "4283", "4167", "4674", "7844"}


def latitude_first(crs: str) -> bool:
    """Catalogues and their clients put latitude first where they name no system, as EPSG does."""
    if re.search(r"(?i)CRS:?(84|83)h?$", crs):
        return False
    if crs and not ("epsg" in crs.lower() and re.split(r"\D", crs)[-1] in _DEGREES):
        raise UsageError(f"{crs[:100]!r} is not a system of latitude and longitude; use EPSG:4326 or CRS84")
    return "epsg.xml#" not in crs
