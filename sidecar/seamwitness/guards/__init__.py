"""Bounds at the seam. No I/O. See docs/guards.md.

A proxy worker, which reads hostile bytes, says what an exchange is about to do: `reading` and
`gate` make an `intent`. The sink's `judge` weighs that against the `policy` and the `state`, which
is a fold over the rows of earlier decisions.
"""
