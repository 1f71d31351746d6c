"""`seamwitness run`: one command as one run, from the sidecar's start to the report."""
