"""Whom notifications reach: addresses, and the users and groups that are registered with WNS."""

import re
from collections.abc import Sequence

from broker.accessors.transport import is_url
from broker.model.errors import NotFound, Unauthorised, UsageError
from broker.model.job import Job, Message, Texts, new_id
from broker.model.workflow import Recipient
from broker.orchestrator.jobs.engine import Jobs
from broker.registry.tokens import Caller, Role

MAX_ADDRESSES = 1000
_EMAIL = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*", re.ASCII)


class Recipients:
    def __init__(self, jobs: Jobs, caller: Caller) -> None:
        self._jobs, self._caller, self._store = jobs, caller, jobs.home.state.recipients

    def check(self, names: Sequence[str], hosts: Sequence[str] = ()) -> list[str]:
        """The addresses that they stand for. A user's id cannot be guessed, so who knows it may write to it."""
        found: dict[str, None] = {}
        pending, seen = list(names), set()
        while pending:
            if (name := pending.pop(0).removeprefix("mailto:")) in seen:
                continue
            seen.add(name)
            if is_url(name) or "@" in name:
                found[self._reachable(name, hosts)] = None
            elif user := self._store.find(name):
                pending += (*user.addresses, *user.members)
            elif name in names:
                self._require()
                raise UsageError(f"{name[:100]!r} is neither an e-mail address, an http address nor a registered user")
            if len(seen) > MAX_ADDRESSES:
                raise UsageError(f"a notification reaches at most {MAX_ADDRESSES:,} addresses")
        return list(found)

    def knows(self, id: str) -> bool:
        return bool(self._store.find(id))

    def allows(self, address: str, hosts: Sequence[str] = ()) -> bool:
        return self._jobs.home.connection([*hosts, *(self._caller.job_hosts or ())]).allows(address)

    def check_callback(self, address: str, *, reply: bool = False) -> None:
        """A publisher may have a reply sent."""
        if not is_url(address):
            raise UsageError(f"{address[:200]!r} is not an http address")
        self._reachable(address, (), Role.PUBLISH if self._caller.may(Role.PUBLISH) and reply else Role.RUN)

    def _require(self, role: Role = Role.RUN) -> None:
        if not self._caller.may(role):
            raise Unauthorised("e-mail and callbacks need a token with the run role")

    def _reachable(self, address: str, hosts: Sequence[str], role: Role = Role.RUN) -> str:
        if self._jobs.workflows.mail.instance_at(address):  # its secret stands in for a token
            return address
        self._require(role)
        if is_url(address):
            own = address.startswith(f"{self._jobs.base}/workflows/")
            if "," in address or not (own or self.allows(address, hosts)):
                raise UsageError(f"{address[:200]} must be at a host in allowed_hosts, and have no comma")
        elif not _EMAIL.fullmatch(address):
            raise UsageError(f"{address[:100]!r} is not an e-mail address")
        elif not self._jobs.home.settings.smtp_url:
            raise UsageError("the broker sends no e-mail, as its operator has not set smtp_url")
        return address

    def user(self, id: str) -> Recipient:
        if not ((found := self._store.find(id)) and found.instance):
            self._require()
        if not found or not (found.owner == self._caller.key or self._caller.may(Role.ADMIN)):
            raise NotFound(f"there is no user {id[:100]!r}")
        return found

    def register(self, name: str, addresses: Sequence[str], members: Sequence[str], id: str = "") -> str:
        """Or with an id, change one."""
        if any("@" not in each and not is_url(each) for each in addresses) or not self.check([*addresses, *members]):
            raise UsageError("a user needs an Email or HTTP address, and a group needs users")
        owner = self.user(id).owner if id else self._caller.key
        only = self._jobs.workflows.mail.instance_at(addresses[0]) if len(addresses) == 1 and not members else None
        if not only:
            self._require()
        id = id or (self._jobs.derived_id("user", only.id, owner) if only else new_id())
        self._store.put(id, Recipient(owner, name[:200], tuple(addresses), tuple(members), only.id if only else ""))
        return id

    def unregister(self, id: str) -> None:
        self.user(id)
        self._store.remove(id)

    def notify(self, letter: Texts, seconds: float | None) -> Job:
        """It is tried until it arrives, for at most that long."""
        self.check([letter["to"]])
        job = self._jobs.prepared("notify", letter, owner=self._caller.key)
        if seconds is not None:
            job.retries = [delay for at, delay in enumerate(job.retries, 1) if sum(job.retries[:at]) <= seconds]
        with self._jobs.changing() as books:
            return self._jobs.add(books, job)

    def document(self, id: str) -> str:
        """By the id in its e-mail."""
        with self._jobs.ledger.reading() as books:
            if not (job := books.job(id)) or job.process != "notify" or "document" not in job.inputs:
                raise NotFound("there is no such message; it may have expired")
        return job.inputs["document"]

    def reply(self, correlation: str, text: str) -> None:
        """To a two-way notification. The first reply counts."""
        with self._jobs.changing() as books:
            if not (job := next(filter(None, map(books.job, books.holders([f"asked:{correlation}"]))), None)):
                raise NotFound("no question waits for this reply; it may have been answered")
            books.hold(job.id, ())
            self._jobs.wake(books, job, Message(parts={"reply": text}))
