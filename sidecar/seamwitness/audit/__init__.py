"""Joins the log, the ledgers and the diff: reads verified rows, makes reports, records them."""
