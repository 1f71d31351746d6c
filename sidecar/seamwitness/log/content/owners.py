"""Whose content is. A run's id owns what verdicts need: its salt, and the ledgers judged for it."""


def traffic_owner(run: str) -> str:
    """Owns a run's texts and bodies, which no verdict needs."""
    return f"traffic:{run}"


def agent_owner(agent: str) -> str:
    """Owns an agent's salt."""
    return f"agent:{agent}"


def baseline_owner(agent: str) -> str:
    """Owns the ledgers that were judged with no run."""
    return f"baseline:{agent}"


def ledger_space(agent: str) -> str:
    """Pieces are shared only within a space, so that no agent or worker can plant another's."""
    return f"ledgers:{agent}"


def body_space(agent: str) -> str:
    return f"bodies:{agent}"
