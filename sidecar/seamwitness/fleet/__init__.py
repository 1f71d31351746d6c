"""A sidecar's side of a fleet: it sends its log to a hub, and draws leases there."""
