"""The write-only intake: how the agent's side tells the sidecar of what no proxy can see.

The proxy answers for this host itself. Nobody can register the name, so a request that misses the
proxy reaches no one.
"""

import re

HOST = "intake.seamwitness.invalid"
STATUS_PATH = "/v1/status"
"""GET: 204 if the caller's traffic can be recorded."""
STDIO_PATH = "/v1/mcp/stdio"
"""POST one message, with `server`, `session` and `sender` in the query; 204 once it is durable.

One connection carries one session. DELETE says that the server has gone.
"""
NAME = re.compile(r"[A-Za-z0-9._-]{1,64}")
"""What `server` and `session` may be."""
