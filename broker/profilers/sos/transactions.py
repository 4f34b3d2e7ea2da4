"""InsertSensor, InsertObservation and DeleteSensor. With a ReplyTo, the reply or the fault is sent there."""

from typing import TYPE_CHECKING
from xml.sax.saxutils import escape

from broker.formats import soap, tree
from broker.formats.ows import OWS_1_1, exception_report
from broker.formats.sensors import read_insertion, read_sensor
from broker.model.errors import BrokerError, NotFound, UsageError
from broker.orchestrator.gate import Gate
from broker.profilers.base import Response, message_of, status_of
from broker.profilers.envelopes import document
from broker.profilers.sos.call import Call

if TYPE_CHECKING:
    from broker.orchestrator.publisher import Publisher
    from broker.orchestrator.staging import Staging

SOS, SWES = "http://www.opengis.net/sos/2.0", "http://www.opengis.net/swes/2.0"
_ACTIONS = {SOS: "http://www.opengis.net/def/serviceOperation/sos/obsInsertion/2.0", SWES: SWES}


def transact(operation: str, call: Call, gate: Gate, *, staged: bool) -> Response:
    """The work is durable before anything is acknowledged."""
    keeper: Staging | Publisher = gate.desk.staging() if staged else gate.desk.publisher()
    if (request := call.element) is None:
        raise UsageError(f"{operation} is posted as XML")
    asked = soap.letter_of(request.getroottree().getroot()).addressing
    space = SOS if operation == "InsertObservation" else SWES
    answer = soap.Addressing(asked.reply_to, f"{_ACTIONS[space]}/{operation}Response", relates_to=asked.message_id)
    if asked.reply_to:
        gate.desk.recipients.check_callback(asked.reply_to, reply=True)
    try:
        texts = {}
        if operation == "InsertSensor":
            sensor = keeper.insert_sensor(read_sensor(request))
            texts = {"assignedProcedure": sensor.procedure, "assignedOffering": sensor.offering}
        elif operation == "DeleteSensor":
            keeper.delete_sensor(procedure := tree.own_text(request.find("{*}procedure")))
            texts = {"deletedProcedure": procedure}
        else:
            keeper.insert(read_insertion(request))
        inner = "".join(f"<{name}>{escape(text)}</{name}>" for name, text in texts.items())
        body = f'<{operation}Response xmlns="{space}">{inner}</{operation}Response>'
    except BrokerError as error:
        if not asked.reply_to:
            raise UsageError(str(error)) if isinstance(error, NotFound) else error from None
        report = exception_report(error, message_of(error), OWS_1_1)
        body = soap.fault(call.soap, message_of(error), report, senders=status_of(error) < 500)
        answer = answer._replace(action=f"{soap.ADDRESSING}/fault")
    if asked.reply_to:
        gate.desk.send(body, answer, call.soap)
        return Response(b"", "text/xml", 202)
    if not asked.message_id:
        return document(body, call.soap)
    return Response(soap.addressed(body, answer, call.soap), soap.MEDIA_TYPES[call.soap])
