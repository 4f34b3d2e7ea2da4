"""A workflow on another server, as its WSDL describes it."""

from urllib.parse import urljoin

from broker.accessors.transport import Connection
from broker.formats import tree
from broker.formats.forms import Form
from broker.formats.wsdl import Interfaces
from broker.model.errors import FormatError, ProviderError, UsageError

MAX_BYTES, MAX_FILES = 30 << 20, 30


def document_at(connection: Connection, address: str) -> bytes:
    if not connection.allows(address):
        raise UsageError("the address is at a host that is not in allowed_hosts")
    with connection.request(address) as reply:
        if reply.status >= 400:
            raise ProviderError(f"the other server answered HTTP {reply.status}")
        if reply.path.stat().st_size > MAX_BYTES:
            raise FormatError(f"the other server's document is over {MAX_BYTES >> 20} MB")
        return reply.path.read_bytes()


class RemoteWorkflow:
    """Its first operation that has an address."""

    def __init__(self, connection: Connection, address: str) -> None:
        addresses, files = [address], dict[str, bytes]()
        for each in addresses:
            if len(files) >= MAX_FILES:
                raise FormatError(f"the WSDL has over {MAX_FILES} files")
            root = tree.parse(files.setdefault(each, document_at(connection, each)))
            for link in root.iter("{*}import", "{*}include"):
                other = urljoin(each, link.get("location") or link.get("schemaLocation") or "")
                addresses += [other] * (other not in addresses and connection.allows(other))
        self.interfaces = Interfaces(files, {name: tree.parse(each) for name, each in files.items()})
        offered = [(name, each) for name, each in self.interfaces.addresses.items() if each]
        operations = [one for name, _ in offered for one in self.interfaces.operations.get(name, {}).values()]
        if not operations or operations[0].input not in self.interfaces.messages:
            raise FormatError("the document is no WSDL with a SOAP service")
        self.operation, self.addresses = operations[0], self.interfaces.addresses[operations[0].port_type]
        self.request, self.reply = (Form(self.interfaces, each) for each in self.operation[2:4])
