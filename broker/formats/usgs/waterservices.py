"""The JSON of USGS WaterServices: WaterML 1.1 in another syntax, so its reader does the work."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import msgspec

from broker.formats.clock import parse_stamps
from broker.formats.points import Points
from broker.formats.waterml1.read import Mark, bundle_of
from broker.model.errors import FormatError
from broker.model.options import ReadOptions
from broker.model.series import Bundle


def read(path: Path, options: ReadOptions) -> Bundle:
    blocks: dict[Element, Points[Mark]] = defaultdict(Points)
    root = Element("")
    try:
        listed = msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))["value"]["timeSeries"]
        values = [block.pop("value") for series in listed for block in series["values"]]
        _append(SubElement(root, "timeseriesresponse"), "timeseries", listed)
        for block, own in zip(root.iter("values"), values, strict=True):
            if own:
                flags = [" ".join(each.get("qualifiers", ())) for each in own]
                blocks[block].stamps.append(parse_stamps([each["dateTime"] for each in own]))
                blocks[block].add([each["value"] for each in own], flags, lambda row: Mark(flags[row]))  # noqa: B023
    except msgspec.DecodeError as error:
        raise FormatError(f"the JSON is cut short or not well-formed ({error})") from error
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(f"it is not shaped as the JSON of WaterServices is ({error!r})") from error
    return bundle_of(root, blocks, options)


def _append(parent: Element, name: str, content: Any) -> None:
    """The JSON does not tell attributes from elements, so each plain member is both."""
    if isinstance(content, list):
        for each in content:
            _append(parent, name, each)
    elif isinstance(content, dict):
        element = SubElement(parent, name)
        for key, member in content.items():
            if key == "value":
                element.text = str(member)
            else:
                _append(element, key.lower(), member)
    elif content is not None:
        parent.set(name, str(content))
        SubElement(parent, name).text = str(content)


def recognises(head: bytes) -> bool:
    return b"{" in head[:20] and (b"timeSeriesResponseType" in head or b'"timeSeries"' in head)
