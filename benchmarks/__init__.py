"""Speed and memory, beside the peers, in one run. All the data here are generated."""
