"""WS-BPEL 2.0. `program` reads and checks a process; `run` advances an instance; each activity has a handler."""
