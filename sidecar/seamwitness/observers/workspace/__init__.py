"""Watches a folder from outside the agent. It follows no symlink. Linux only."""
