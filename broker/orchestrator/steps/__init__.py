"""The broker's own steps."""
