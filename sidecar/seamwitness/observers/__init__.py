"""What lets the sidecar see work that would not otherwise cross the proxy."""
