"""Schemathesis asks whatever the OpenAPI document allows."""

import importlib.util

import pytest
from hypothesis import given, settings

from tests.support import require

pytestmark = pytest.mark.slow


def test_no_request_gives_a_server_error(engine):
    require(importlib.util.find_spec("schemathesis"), "Schemathesis")
    import schemathesis

    document = engine.http.get("/openapi.json").json()
    headers, statuses = {"Authorization": f"Bearer {engine.broker.add_token('a', ['admin'])}"}, set()
    for result in schemathesis.from_dict(document, base_url=engine.url).get_all_operations():

        @settings(max_examples=40)
        @given(result.ok().as_strategy())
        def ask(case):
            reply = case.call(headers=headers)
            statuses.add(reply.status_code)
            assert reply.status_code < 500, reply.text

        ask()
    assert {200, 400, 404} <= statuses
