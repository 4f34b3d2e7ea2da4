"""OGC's filter languages, to and from the query tree."""
