"""Running the sidecar: the supervisor, and the processes that it starts."""
