"""Notifications, one-way and two-way, by e-mail and by HTTP."""

import os
import smtplib
import ssl
import time
from collections.abc import Mapping
from email.message import EmailMessage
from email.utils import formatdate
from urllib.parse import unquote, urlsplit
from uuid import UUID

from msgspec import json

from broker.accessors.transport import is_url
from broker.formats import soap, wns
from broker.model.errors import ProviderError, UsageError, summarise
from broker.model.job import Lane, Parameter, Texts, new_id
from broker.model.text import comma_separated
from broker.orchestrator.jobs.process import RETRIES, Later, Process, Task
from broker.orchestrator.steps.calls import fetched, own_workflow
from broker.registry.tokens import Role


def _mail(task: Task, address: str, text: str, document: str) -> None:
    settings, letter = task.settings, EmailMessage()
    letter["From"], letter["To"], letter["Date"] = settings.admin_email, address, formatdate(usegmt=True)
    letter["Subject"] = " ".join(task.inputs.get("subject", settings.title).split())[:500]
    letter["Message-ID"] = f"<{task.job.id}@{settings.admin_email.partition('@')[2]}>"  # the same if it is sent again
    letter.set_content(text + f"\n\nMessageID: {task.job.id}" * bool(document))
    if document:
        letter.add_attachment(document.encode(), "application", "xml", filename="message.xml")
    url, tls = urlsplit(settings.smtp_url), ssl.create_default_context
    place = (url.hostname or "", url.port or 0)
    try:
        secure = url.scheme == "smtps"
        with smtplib.SMTP_SSL(*place, timeout=settings.timeout, context=tls()) if secure else smtplib.SMTP(
            *place, timeout=settings.timeout
        ) as server:
            if url.username:
                if not secure:
                    server.starttls(context=tls())
                server.login(unquote(url.username), os.environ.get("HYDROBROKER_SMTP_PASSWORD", ""))
            server.send_message(letter)
    except OSError as error:
        raise ProviderError(f"the mail server did not take it ({error})") from error


def _post(task: Task, address: str, document: str) -> None:
    id = UUID(task.job.id).urn
    if own := own_workflow(task, address):
        task.gate.desk.counter(*own).hand_in(soap.read_letter(document.encode()).body, soap.Addressing(message_id=id))
    elif (status := fetched(task, address, document.encode(), {"Content-Type": "application/xml"})[0]) >= 400:
        raise ProviderError(f"the callback answered HTTP {status}")


def _addresses(task: Task) -> list[str]:
    return task.gate.desk.recipients.check(comma_separated(task.inputs["to"]), task.job.hosts)


def _send(task: Task, memory: Texts, text: str, document: str) -> None:
    """Those that have it are remembered, so that another try is only for the rest."""
    failures = []
    for address in _addresses(task):
        try:
            if address not in memory:
                if is_url(address):
                    _post(task, address, document)
                else:
                    _mail(task, address, text, task.inputs.get("document", ""))
                memory[address] = "sent"
        except ProviderError as error:
            failures.append(error)
        task.memory = json.encode(memory).decode()
    if failures:
        raise ProviderError(summarise(failures))


def _notice(task: Task, *conversation: str) -> str:
    facts = (UUID(task.job.id).urn, task.inputs.get("subject", ""), task.inputs.get("text", ""))
    return wns.message(f"{task.jobs.base}/wns", *facts, *conversation)


def _notify(task: Task) -> Mapping[str, object]:
    if task.inputs["only_check"] == "true":
        _addresses(task)
        return {}
    _send(
        task,
        json.decode(task.memory or "{}"),
        task.inputs.get("text", ""),
        task.inputs.get("document") or _notice(task),
    )
    return {}


def _ask(task: Task) -> Mapping[str, object] | Later:
    if task.inbox:
        return task.inbox[0].parts
    if not task.memory:  # the question is registered before anyone can answer it
        task.memory = json.encode({"": (secret := new_id())}).decode()
        task.deferred.append(lambda books: books.hold(task.job.id, [f"asked:{secret}"]))
        return Later(0)
    if time.time() >= (deadline := task.job.created + task.settings.wait_hours * 3600):
        raise UsageError(f"time-out: nobody replied within wait_hours ({task.settings.wait_hours:g})")
    memory = json.decode(task.memory)
    callback = f"{task.jobs.base}/wns/replies/{memory['']}"
    _send(task, memory, f"{task.inputs.get('text', '')}\n\nReply at {callback}", _notice(task, memory[""], callback))
    return Later(deadline)


_LETTER = (
    Parameter("to", "E-mail addresses, http addresses or WNS users, with commas between", required=True),
    Parameter("subject", "One line"),
    Parameter("text", "The message"),
)
NOTIFY = Process(
    "Send a notification",
    _notify,
    (
        *_LETTER,
        Parameter("document", "XML to send in its place"),
        Parameter("only_check", "Only check the addresses", "boolean", default="false"),
    ),
    (),
    Lane.CALLS,
    offered=False,
    retries=RETRIES,
)
ASK = Process(
    "Ask, and wait for the first reply",
    _ask,
    _LETTER,
    [Parameter("reply")],
    Lane.CALLS,
    Role.RUN,
    False,
    retries=RETRIES,
)
