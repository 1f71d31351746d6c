"""Ledgers that were handed over through the intake. docs/handover.md is the manual.

An agent's folder holds an index and blobs. A blob only grows, and a file is the start of one, so
replacing the index is the one step that changes the ledger. The names that the agent chose are keys
in the index, and never reach the file system.
"""
