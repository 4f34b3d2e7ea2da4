"""Sources, views, tokens and harvest runs; and the catalogue of records."""
