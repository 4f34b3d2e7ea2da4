"""An event's flag, and the comment in which our own files say what a flag cannot."""

import re
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from broker.formats import render
from broker.formats.points import Status
from broker.model.errors import FormatError
from broker.model.series import Censored, Quality

# FEWS crosses reliable, doubtful and unreliable with original, corrected and completed. 10 is deleted.
_FLAGS = {
    Quality.GOOD: ("0",),
    Quality.ESTIMATE: ("2", "1"),
    Quality.SUSPECT: ("3", "4", "5"),
    Quality.POOR: ("6", "7", "8"),
    Quality.MISSING: ("9", "10"),
}
_QUALITIES = {flag: quality for quality, flags in _FLAGS.items() for flag in flags}
_OWN_COMMENT = re.compile(
    rf"(?:quality=({'|'.join(each.name.lower() for each in Quality)}) ?)?(?:censored=(below|above) ?)?(?:flags=(.*))?"
)


class Mark(NamedTuple):
    """Named as the event's attributes are."""

    flag: str = ""
    flagsource: str = ""
    detection: str = ""
    comment: str = ""


def status_of(mark: Mark, *, own: bool) -> Status:
    if mark.flag and not re.fullmatch(r"[+-]?[0-9]{1,10}", mark.flag):
        raise FormatError(f"the flag {mark.flag[:40]!r} is not a whole number")
    quality = _QUALITIES.get(mark.flag and str(int(mark.flag)), Quality.UNKNOWN)
    if not (own and (said := _OWN_COMMENT.fullmatch(mark.comment))):
        return Status(quality, flags=mark)
    exact, censored, flags = said.groups("")
    return Status(
        Quality[exact.upper()] if exact else quality,
        Censored[censored.upper() or "NO"],
        (*flags.split(), mark.flagsource, mark.detection),
    )


def attributes(quality: Quality, censored: Censored, flags: list[str]) -> str:
    # A limit is flagged as doubtful at best, so that FEWS does not take it for a measurement.
    flagged = max(quality, Quality.SUSPECT) if censored else quality
    flag = _FLAGS.get(flagged, ("",))[0]
    facts = {
        "quality": "" if _QUALITIES.get(flag, Quality.UNKNOWN) is quality else quality.name.lower(),
        "censored": censored.label,
        "flags": " ".join(flags),
    }
    said = {"flag": flag, "comment": " ".join(f"{name}={fact}" for name, fact in facts.items() if fact)}
    return render.xml_bytes("".join(f" {name}={quoteattr(text)}" for name, text in said.items() if text)).decode()
