"""The demo: stand-ins on loopback, and a small agent that is honest once and lies once."""
