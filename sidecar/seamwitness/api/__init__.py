"""The REST API. It reads the log, and asks the sink for anything that must be written."""
