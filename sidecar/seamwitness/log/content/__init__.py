"""What can be erased without harming the log, all of it encrypted. See docs/content.md.

Everything has an owner, and each owner a key. Overwriting that key is the erasure; deleting what it
covered only gives the room back.
"""

from seamwitness.log.content.owners import agent_owner, baseline_owner, traffic_owner
from seamwitness.log.content.reading import Content

__all__ = ["Content", "agent_owner", "baseline_owner", "traffic_owner"]
