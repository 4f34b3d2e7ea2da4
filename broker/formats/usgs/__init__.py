"""The USGS's RDB, and the JSON of its WaterServices."""

from broker.formats.base import Format, Reader
from broker.formats.usgs import rdb, waterservices
from broker.formats.usgs.write import write_rdb

RDB = Format("USGS RDB", "text/plain; charset=utf-8", (".rdb",), write_rdb, rdb.read, rdb.recognises, by_line=True)
NWIS_JSON = Reader("USGS JSON", (), waterservices.read, waterservices.recognises)
