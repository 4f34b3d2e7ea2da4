"""ANA's telemetry service: Brazil. Its replies state neither units nor a zone."""

from collections.abc import Iterable, Iterator
from datetime import date
from xml.etree.ElementTree import Element

from broker.accessors.client import refusal
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, check_own, placed
from broker.formats.points import Status
from broker.formats.xml import text
from broker.model.record import Party, Record, Station, Statistic, Variable
from broker.model.series import Quality

_VARIABLES = (
    Variable("Vazao", "Vazão", "", "surface water", "m3/s", statistic=Statistic.INSTANTANEOUS),
    Variable("Nivel", "Nível", "", "surface water", "cm", statistic=Statistic.INSTANTANEOUS),
    Variable("Chuva", "Chuva", written_unit="mm", statistic=Statistic.TOTAL),
)
_FIRST_YEAR = 1996  # nothing says when a station began, and each year is a request


class Ana(RowAccessor[ServiceOptions]):
    def _rows(self, address: str, params: dict[str, str]) -> list[Element]:
        reply = self.client.xml(address, params)
        if (table := reply.find("*/diffgram")) is None:
            raise ValueError(reply[0].tag)
        if (error := text(table, ".//error")) and not error.lower().startswith("sem dados"):
            raise refusal(f"the service reports an error: {error[:200]}")
        return [] if error else table.findall("*/*")

    def stations(self) -> Iterator[tuple[str, Element]]:
        # It needs both parameters, even without values.
        rows = self._rows(f"{self.url.rstrip('/')}/ListaEstacoesTelemetricas?statusEstacoes=&origem=", {})
        return ((text(row, "codestacao"), row) for row in rows)

    def records(self, station: Element) -> Iterable[Record]:
        """The list does not say what a station measures, so some of these have no values."""
        own = Station(text(station, "codestacao"), text(station, "nomeestacao"), zone="-03:00")
        for variable in _VARIABLES:
            yield Record(
                station=placed(own, text(station, "longitude"), text(station, "latitude")),
                variable=variable,
                ongoing=text(station, "statusestacao") == "Ativo",
                parties=tuple(Party(each) for each in [text(station, "responsavel").rpartition(" - ")[2]] if each),
                places=tuple(filter(None, (text(station, "nomerio"), text(station, "municipio-uf")))),
                access={"span": "360", "since": str(_FIRST_YEAR), "stamp": "end"},
            )

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        code = record.station.code
        window = {"codEstacao": code, "dataInicio": f"{first:%d/%m/%Y}", "dataFim": f"{last:%d/%m/%Y}"}
        for row in self._rows("DadosHidrometeorologicos", window):
            check_own("station", code.lstrip("0"), text(row, "codestacao").lstrip("0"))
            yield Row(text(row, "datahora"), text(row, record.variable.code.lower()), Status(Quality.UNCHECKED))
