"""The sink: the one process that holds the log key and writes, and its sockets."""
