"""Public services that can be added by name."""

from importlib.resources import files

import msgspec
import yaml

from broker.model.errors import UsageError


class Preset(msgspec.Struct, forbid_unknown_fields=True):
    title: str
    type: str
    url: str
    settings: dict[str, str | int]


def presets() -> dict[str, Preset]:
    return msgspec.convert(yaml.safe_load((files(__package__) / "presets.yaml").read_bytes()), dict[str, Preset])


def preset_named(name: str) -> Preset:
    if not (found := presets().get(name.lower())):
        raise UsageError(f"{name!r} is not a preset; there are {', '.join(presets())}")
    return found
