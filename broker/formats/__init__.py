"""Encodings: bytes to the model and back. No network, no catalogue."""
