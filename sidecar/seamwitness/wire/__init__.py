"""Bytes in, facts out. One file per API, and no I/O."""
