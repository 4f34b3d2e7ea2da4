"""Issuing and revoking tokens."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta

from broker.model.errors import NotFound, UsageError
from broker.model.source import check_name
from broker.model.time import end_of, parse_duration
from broker.registry.state import State
from broker.registry.tokens import Caller, Role, hashed, new_secret
from broker.registry.views import shipped_view_ids


class Tokens:
    state: State

    def add_token(
        self,
        name: str,
        roles: Iterable[str] = (),
        views: Sequence[str] = (),
        sources: Sequence[str] = (),
        expires: str = "",
    ) -> str:
        """The secret, which is not stored and cannot be shown again. It expires after a duration, or a date."""
        roles = set(roles) | ({Role.READ} if views or sources or not roles else set())
        if unknown := sorted(roles - set(Role)):
            raise UsageError(f"{unknown[0]!r} is not a role; there are {', '.join(Role)}")
        if any(caller.name == name for caller in self.state.tokens.all().values()):
            raise UsageError(f"there is already a token {name!r}")
        for view in set(views) - set(shipped_view_ids()):
            self.state.views.get(view)
        for source in sources:
            self.state.sources.get(source)
        secret = new_secret()
        caller = Caller(
            check_name(name, "token"),
            frozenset(map(Role, roles)),
            frozenset(views),
            frozenset(sources),
            datetime.now(UTC),
            _expiry(expires) if expires else None,
        )
        self.state.tokens.put(hashed(secret), caller)
        return secret

    def revoke_token(self, name_or_secret: str) -> None:
        tokens = self.state.tokens.all()
        found = [
            key for key, caller in tokens.items() if caller.name == name_or_secret or key == hashed(name_or_secret)
        ]
        if not found:
            raise NotFound("there is no such token")
        self.state.tokens.remove(found[0])

    def _change_tokens(self, change: Callable[[Caller], Caller]) -> None:
        """A right ends with what it names, and does not pass to a later namesake."""
        for key in self.state.tokens.all():
            self.state.tokens.change(key, change)


def _expiry(text: str) -> datetime:
    if re.match(r"\d{4}-", text):
        moment = end_of(text)
    else:
        moment = datetime.now(UTC) + timedelta(seconds=parse_duration(text).longest)
    if moment <= datetime.now(UTC):
        raise UsageError(f"the expiry {text!r} is not in the future")
    return moment
