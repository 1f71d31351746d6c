"""`ledger push`: keeps the sidecar's copy of some files and folders the same as they are here."""

from seamwitness.observers.push.pusher import Pusher

__all__ = ["Pusher"]
