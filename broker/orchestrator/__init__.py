"""Harvest, discovery and access."""
