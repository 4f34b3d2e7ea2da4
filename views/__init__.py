"""The views that ship with hydrobroker, as YAML files."""
