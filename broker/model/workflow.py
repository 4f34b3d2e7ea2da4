"""A workflow as it is stored, and those whom notifications reach."""

from msgspec import Struct

from broker.model.job import Texts


class Definition(Struct, frozen=True):
    """One version. It never changes, so an instance ends as it began."""

    main: str
    files: dict[str, bytes]  # by their paths
    endpoints: dict[str, tuple[str, ...]] = {}  # the operator's, by partner link
    name: str = ""  # in place of the one in its file


class Deployment(Struct, frozen=True):
    name: str
    definition: str  # its hash
    public: bool = False
    schedule: str = ""  # as cron has it, perhaps with a zone after it
    inputs: Texts = {}  # for its scheduled runs


class Recipient(Struct, frozen=True):
    owner: str
    name: str = ""
    addresses: tuple[str, ...] = ()
    members: tuple[str, ...] = ()  # of a group
    instance: str = ""  # if it is only that instance's own address, with which it ends
