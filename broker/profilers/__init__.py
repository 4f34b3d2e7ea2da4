"""One profiler for each client protocol: parse the request, call the gate, render the reply."""
