"""hydrobroker: find, fetch and harmonise the world's water data.

The names below load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from broker.model.errors import BrokerError, NotFound, PartialResult, ProviderError, UsageError
    from broker.orchestrator.broker import Broker
    from broker.orchestrator.conversion import convert, read

__all__ = ["Broker", "BrokerError", "NotFound", "PartialResult", "ProviderError", "UsageError", "convert", "read"]
_MODULES = {"Broker": "orchestrator.broker", "convert": "orchestrator.conversion", "read": "orchestrator.conversion"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'broker' has no attribute {name!r}")
    return getattr(import_module(f"broker.{_MODULES.get(name, 'model.errors')}"), name)
