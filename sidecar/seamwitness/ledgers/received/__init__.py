"""Ledgers that were handed over through the intake. docs/handover.md is the manual.

`log.content.received` has the format of their folders.
"""
