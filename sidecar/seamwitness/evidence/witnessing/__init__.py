"""Witnesses: carrying checkpoints to them, checking against them, and being one."""
