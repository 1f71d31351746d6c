"""Guards in an in-process sink, behind the real readers."""

from textwrap import dedent
from typing import NamedTuple

from replies import ASK, message
from seamwitness import wire
from seamwitness.audit.state_view import StateView
from seamwitness.guards import policy, reading
from seamwitness.guards.gate import Gate
from seamwitness.log import rows
from seamwitness.prices import Prices
from seamwitness.review.desk import Desk
from seamwitness.runs.admission import token_digest
from seamwitness.sink import messages as m
from world import as_bytes

PRICED = {**ASK, "model": "claude-sonnet-4-5"}
_PRICES = Prices()


def parsed(text):
    return policy.read(dedent(text).encode(), "policy.toml")


class Sent(NamedTuple):
    answer: m.Message
    facts: wire.RequestFacts
    gate: Gate

    @property
    def refusal(self):
        return getattr(self.answer, "text", None)

    @property
    def is_held(self):
        return isinstance(self.answer, m.Held)


class Guarded:
    def __init__(self, world, text):
        self.world, self.credentials = world, None
        self.use(text)

    def use(self, text):
        self.policy = self.world.lifecycle.guarding.policy = parsed(text)
        self.world.lifecycle.guarding.find_kin()

    def become(self, agent, **charter):
        """Opens a run, in which further requests are made."""
        token = token_digest(f"{agent} {self.world.writer.size}")
        asked = m.OpenRun(agent, token, charter=rows.Charter(**charter))
        self.credentials = agent, token
        return self.world.operator.handle(asked).run

    def send(self, ask=ASK, url="api.anthropic.com/v1/messages", method="POST", headers=()):
        host, slash, path = url.partition("/")
        headers, body = list(dict(headers).items()), b"" if ask is None else as_bytes(ask)
        facts = wire.read_request(method, "https", host, 443, slash + path, headers, body)
        agent = self.credentials[0] if self.credentials else "default"
        sending = reading.Sending(facts.entries, facts.value, body, slash + path, headers)
        intent = reading.intent_of(sending, agent, self.policy, _PRICES)
        gate = Gate(self.policy, agent, facts.row, slash + path)
        return Sent(self.ask(m.Open(self.credentials, facts.entries, False, intent)), facts, gate)

    def ask(self, asked):
        """Through the socket's encoding."""
        return self.world.proxy.handle(m.DECODERS["proxy"](m.frame(1, asked)[4:])[1])

    def answer(self, sent, reply=None, status=200, cut=None, left=True):
        """Gives a guard's refusal of the reply."""
        row, entries, refusal = rows.Response(outcome="incomplete", cause=cut, sent=left), [], None
        if reply is not None:
            reader = wire.ReplyReader(sent.facts, status, [])
            reader.feed(data := b"".join(reply) if isinstance(reply, list) else as_bytes(reply))
            row.outcome = "complete" if reader.end(clean=not cut) else "incomplete"
            summary, entries, host = reader.summary(), reader.entries, sent.facts.row.host
            row.status, row.body, row.call = status, summary.body, summary.call
            row.peer = rows.Peer(address="192.0.2.1:443", server_name=host)
            if row.call:
                row.call.cost = _PRICES.cost(row.call, host, sent.facts.row.model)
            if sent.gate.watches_server:
                sent.gate.hear(data)
            if intent := sent.gate.intent(entries):
                if intent.acts:
                    entries.append(rows.Entry(rows.Reply(status=status, call=row.call)))
                told = self.ask(m.Append(sent.answer.row, entries, intent))
                entries, refusal = [], getattr(told, "text", None)
        if refusal:
            row.outcome, row.cause = "incomplete", "guard"
        assert self.ask(m.Append(sent.answer.row, [*entries, rows.Entry(row)])) == m.Done()
        return refusal

    def call(self, ask=ASK, reply=None, status=200, **where):
        """Gives the refusal, if there is one."""
        sent = self.send(ask, **where)
        return sent.refusal or self.answer(sent, message() if reply is None else reply, status)

    def resume(self, sent):
        return sent._replace(answer=self.ask(m.Resume(sent.answer.row)))

    def order(self, row):
        row.by = "On Call"
        return self.world.operator.handle(m.GiveOrder(row))

    @property
    def state(self):
        return self.world.writer.state.guards

    def desk(self):
        self.world.lifecycle.flush()
        return Desk(StateView(self.world.folder))

    def decisions(self):
        with self.world.view() as view:
            return [(row.outcome, row.rule) for row in view.decisions]
