"""Durable work. Everything that runs is a job: a harvest, a download, a workflow instance, and each of its steps."""
