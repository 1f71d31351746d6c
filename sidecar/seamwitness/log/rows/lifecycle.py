"""Rows about the sidecar's own life, its agents and their runs."""

from datetime import datetime
from typing import Literal

from seamwitness.log.rows.base import Row
from seamwitness.log.rows.deeds import Deeds
from seamwitness.log.rows.signoff import Charter

type Closer = Literal["operator", "idle", "shutdown", "revocation", "deadline"]


class Start(Row, tag="start", kw_only=True):
    general = True

    role: Literal["sink", "proxy"]
    version: str
    settings_sha256: str
    egress_enforced: bool = False


class Stop(Row, tag="stop", kw_only=True):
    general = True

    role: Literal["sink", "proxy"]
    start: int
    """The row that started this process."""
    clean: bool


class AgentAdded(Row, tag="agent_added", kw_only=True):
    token_sha256: str | None = None


class AgentRevoked(Row, tag="agent_revoked", kw_only=True):
    pass


class RunOpened(Row, tag="run_opened", kw_only=True):
    number: int
    """Counts the agent's runs from 1, so that a missing run shows."""
    by: Literal["operator", "traffic"]
    salt_sha256: str
    token_sha256: str | None = None
    isolated: bool | None = None
    """Whoever opened it declares whether the proxy is this agent's only way out."""
    egress_enforced: bool = False
    """The sidecar's operator declares that it is, for runs that do not say."""
    own_report: bool = False
    """Whoever opened it brings its ledger and report, so the diff job leaves it alone."""
    charter: Charter | None = None
    previous_log: str | None = None
    """It began there, and a restore carried it over."""


class RunClosed(Row, tag="run_closed", kw_only=True):
    by: Closer
    count: int
    """The run's rows, this one included."""
    root: bytes | None = None
    """Of the rows before this one, so that whoever signs the run's frame signs them too."""
    deeds: Deeds | None = None
    drawn: bool = False
    """For a spot check, should it prove consistent."""


class Blind(Row, tag="blind", kw_only=True):
    """Something happened during the run that may have hidden the agent's traffic."""

    cause: Literal["downtime", "anonymous"]
    since: datetime
    egress_enforced: bool = False
    """For downtime: the operator declared that the agent has no other way out."""
    exchange: int | None = None
    """For an anonymous call: its request row."""
