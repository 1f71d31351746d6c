"""Backups, and going on from one as a new log. See docs/backup.md."""
