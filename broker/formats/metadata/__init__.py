"""Metadata records, alone or inside a catalogue's reply."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from lxml import etree
from msgspec.structs import replace

from broker.formats import xml
from broker.formats.metadata import dublin, iso, wmdr
from broker.formats.metadata.reading import Reading
from broker.formats.plausible import plausible
from broker.formats.tree import Element, name, own_text
from broker.model.errors import Problem
from broker.model.options import ReadOptions
from broker.model.record import Entry, Record, Withdrawal
from broker.model.text import distinct

MAX_DOCUMENT = 200 << 20  # it is parsed whole
STANDARDS = "ISO 19139, ISO 19115-3, Dublin Core or WMDR"
_ROOTS = """record summaryrecord briefrecord dc simpledc qualifieddc metadata rdf wigosmetadatarecord
    ds_series ds_dataset getrecordsresponse getrecordbyidresponse oai-pmh""".split()


def is_metadata(head: bytes) -> bool:
    root_name = xml.root_name(head)
    return root_name.endswith(("md_metadata", "mi_metadata")) or root_name in _ROOTS


class _Read(NamedTuple):
    record: Record
    rejection: str
    element: Element


def _reader(element: Element) -> Callable[[Element, Reading], Record] | None:
    if name(element).endswith(("MD_Metadata", "MI_Metadata")):
        return iso.read
    if name(element) == "ObservingFacility":
        return wmdr.read
    return dublin.read if any(child.tag.startswith(dublin.NAMESPACES) for child in element) else None


def _records(element: Element, options: ReadOptions) -> Iterator[_Read]:
    if read := _reader(element):
        reading = Reading(options)
        record = read(element, reading)
        yield _Read(plausible(replace(record, warnings=distinct(reading.warnings))), reading.rejection, element)
    elif name(element) != "ObservingCapability":  # its ISO metadata are not a record of their own
        for child in element:
            yield from _records(child, options)


def entries(
    root: Element, source: str, options: ReadOptions, where: str, document: bytes = b""
) -> Iterator[Entry | Problem | Withdrawal]:
    """The records of a document, which `where` names. `document` is its text, if that is at hand."""
    if name(root) == "OAI-PMH":
        yield from _harvested(root, source, options, where)
        return
    found = list(_records(root, options))
    for number, each in enumerate(found, 1):
        alone = len(found) == 1 and not name(root).endswith("Response")
        yield _entry(each, source, where if alone else f"{where}, record {number}", document if alone else b"")


def _harvested(root: Element, source: str, options: ReadOptions, where: str) -> Iterator[Entry | Problem | Withdrawal]:
    listed = [
        (own_text(header.find("{*}identifier")), header, list(_records(header.getparent(), options)))
        for header in root.iterfind("*/{*}record/{*}header")
    ]
    ids = {id for id, _, _ in listed}
    # pycsw 2.6 gives every header on a page the identifier of its first record.
    repeated = len(listed) > 1 and ids == {each.record.identifier for each in listed[0][2]}
    for number, (id, header, found) in enumerate(listed, 1):
        if header.get("status") == "deleted":
            yield Withdrawal(id or f"{where}, record {number}")
        elif not found:
            yield Problem(id or f"{where}, record {number}", f"it holds no metadata in {STANDARDS}")
        for each in () if header.get("status") == "deleted" else found:
            record = each.record
            item = record.identifier if repeated or not id else id
            # Dublin Core identifies the resource, which two records may share; the header identifies the record.
            if item != record.identifier and (not record.identifier or _reader(each.element) is dublin.read):
                record = replace(
                    record, identifier=item, resource_ids=distinct((record.identifier, *record.resource_ids))
                )
            yield _entry(each._replace(record=replace(record, inputs=(item,))), source, f"{where}, record {number}")


def _entry(read: _Read, source: str, place: str, document: bytes = b"") -> Entry | Problem:
    record = read.record
    if read.rejection:
        return Problem(record.identifier or place, f"skipped, as {read.rejection}")
    if not record.identifier:
        record = replace(record, variant=place, warnings=(*record.warnings, f"it has no identifier ({place})"))
    record = replace(record, inputs=distinct((*record.inputs, record.identifier or place)))
    return Entry(record.identified(source), document or etree.tostring(read.element, encoding="utf-8", with_tail=False))
