"""Webhooks, signed as the Standard Webhooks convention has it."""

import base64
import hmac
import time

from broker.model.event import Subscription
from broker.orchestrator.jobs.engine import Jobs

PATIENCE = 15  # seconds of silence


def _key(jobs: Jobs, subscription: Subscription) -> bytes:
    return jobs.derived_id("webhook", subscription.id).encode()


def secret_of(jobs: Jobs, subscription: Subscription) -> str:
    return f"whsec_{base64.b64encode(_key(jobs, subscription)).decode()}"


def post(jobs: Jobs, subscription: Subscription, number: int, body: bytes) -> None:
    address, id, now = subscription.address, f"{subscription.id}-{number}", int(time.time())
    signature = base64.b64encode(hmac.digest(_key(jobs, subscription), f"{id}.{now}.".encode() + body, "sha256"))
    headers = {"Webhook-Id": id, "Webhook-Timestamp": str(now), "Webhook-Signature": f"v1,{signature.decode()}"}
    jobs.home.connection(()).deliver(address, body, headers | {"Content-Type": "application/json"}, PATIENCE)
