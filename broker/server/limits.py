"""How often one caller may ask. Each process counts for itself."""

import ipaddress
import math
import threading
import time
from contextlib import suppress

from broker.model.errors import TooMany

USUAL = 6000
_MOST_CALLERS = 100_000


class Limits:
    def __init__(self, per_minute: int | None) -> None:
        """By default, programs on the broker's own machine have no limit."""
        self._spares_local, self._per_minute = per_minute is None, USUAL if per_minute is None else per_minute
        self._paid_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def charge(self, name: str, address: str) -> None:
        """A token is one caller, wherever it is used. A minute's requests may come at once."""
        with suppress(ValueError):
            if (ip := ipaddress.ip_address(address)).is_loopback and self._spares_local:
                return
            # One subscriber has a whole /64.
            address = str(getattr(ip, "ipv4_mapped", None) or (ip if ip.version == 4 else int(ip) >> 64))
        if not self._per_minute:
            return
        key, now = name or f"@{address}", time.monotonic()
        with self._lock:
            until = max(self._paid_until.pop(key, 0), now)
            wait = until + 60 / self._per_minute - now - 60.001
            self._paid_until[key] = until + 60 / self._per_minute * (wait <= 0)
            if len(self._paid_until) > _MOST_CALLERS:
                del self._paid_until[next(iter(self._paid_until))]
        if wait > 0:
            raise TooMany(f"a caller has at most {self._per_minute:,} requests a minute", math.ceil(wait))
