"""The HTTP shell, and what surrounds it: processes, logs, limits, health and the description of its APIs."""
