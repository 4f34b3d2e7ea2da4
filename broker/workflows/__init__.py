"""The workflows that ship with the broker."""
