"""Running the sidecar: the supervisor, and the processes that it starts."""

READY = "ready"
"""What a child prints for its supervisor."""
