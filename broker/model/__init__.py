"""Records, queries and series. Nothing here reads or writes anything."""
