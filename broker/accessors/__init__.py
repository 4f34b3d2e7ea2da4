"""One accessor for each provider protocol, all on one transport."""
