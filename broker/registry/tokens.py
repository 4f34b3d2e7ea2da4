"""Tokens, and what their holders may do."""

import hashlib
import secrets
from datetime import UTC, datetime
from enum import StrEnum

from msgspec import Struct

PREFIX = "hb-"


class Role(StrEnum):
    READ = "read"  # the private views and sources that the token names
    RUN = "run"  # jobs and workflows that change state or call out
    PUBLISH = "publish"  # push values
    ADMIN = "admin"  # everything


class Caller(Struct, frozen=True):
    name: str = ""
    roles: frozenset[Role] = frozenset()
    views: frozenset[str] = frozenset()
    sources: frozenset[str] = frozenset()
    created: datetime | None = None
    expires: datetime | None = None
    job_hosts: tuple[str, ...] | None = None  # if it is a job that calls for its owner: those that its workflow names

    @property
    def key(self) -> str:
        """By which jobs name their owner. A later token of the same name has another."""
        return f"{self.name}@{self.created.isoformat()}" if self.created else self.name

    def described(self) -> dict[str, object]:
        rights = {"roles": self.roles, "views": self.views, "sources": self.sources}
        return {
            "name": self.name,
            **{name: sorted(each) for name, each in rights.items()},
            "created": self.created,
            "expires": self.expires,
        }

    @property
    def expired(self) -> bool:
        return bool(self.expires and self.expires <= datetime.now(UTC))

    def may(self, role: Role) -> bool:
        return role in self.roles or Role.ADMIN in self.roles

    def reads_view(self, view_id: str) -> bool:
        return self.may(Role.ADMIN) or (self.may(Role.READ) and view_id in self.views)

    def reads_source(self, source_id: str) -> bool:
        return self.may(Role.ADMIN) or (self.may(Role.READ) and source_id in self.sources)


ANYONE = Caller()
OPERATOR = Caller("operator", frozenset({Role.ADMIN}))  # whoever can open the home folder


def new_secret() -> str:
    return PREFIX + secrets.token_hex(24)


def hashed(secret: str) -> str:
    """A secret of 192 random bits needs no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
