"""Concepts, name matching, query expansion and units."""
