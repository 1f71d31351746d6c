"""Rotation, constraints and expiry, with a strict client's handshakes but no proxy."""

import logging
from datetime import timedelta

import pytest

from harness import wait_for
from pkis import accepts, aged, make_ca
from seamwitness import authority, ca_rotation, constraints, expiry
from seamwitness.errors import SeamwitnessError
from seamwitness.settings import Settings
from seamwitness.trust import Trust
from seamwitness_addons import tls


@pytest.fixture(scope="module")
def cas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cas")
    for root in ("one", "two"):
        make_ca(folder, root)
        make_ca(folder, f"{root}-open", issuer=root)
        make_ca(folder, f"{root}-last", issuer=root, pathlen=0)
    (folder / "own.all").write_text(authority.new_ca().pem())
    (folder / "own2.all").write_text(authority.new_ca().pem())
    return lambda name: authority.load_ca(folder / f"{name}.all")


def settings(folder, **more):
    return Settings(data=folder / "data", certs=folder / "certs", **more)


def root(ca):
    return authority.as_pem(ca.chain[-1:])


def key(ca):
    return ca.pem().splitlines()[2]


def stored(folder):
    return "".join(path.read_text() for path in (folder / "data" / "ca").iterdir())


@pytest.mark.parametrize("way", ["command", "file"])
@pytest.mark.parametrize(
    ("before", "after", "old_signs", "new_alone"),
    [
        ("own", "own2", False, True),
        ("own", "one-last", False, True),
        ("one-open", "two-last", False, True),
        ("one-last", "one-open", False, True),
        ("one-last", "own", True, True),
        ("one-last", "two-open", True, True),
        ("one-last", "two-last", True, False),
    ],
)
def test_either_ca_will_do_during_the_overlap(
    tmp_path, cas, way, before, after, old_signs, new_alone
):
    old, new, file = cas(before), cas(after), tmp_path / "ca.pem"
    file.write_text(old.pem())
    own = settings(tmp_path, ca_cert=file if way == "file" else None)
    if way == "command":
        ca_rotation.rotate(own, old)
    workers = [Trust(own), Trust(own)]
    if way == "command":
        ca_rotation.rotate(own, new)
    else:
        assert key(old) not in stored(tmp_path)
        file.write_text(new.pem())
    leaves = [worker.signing().leaf("a.example") for worker in workers]
    leaves.append(Trust(own).signing().leaf("a.example"))
    published = (own.certs / "ca.pem").read_text()
    assert root(old) in published and published.startswith(new.public_pem())
    for leaf in leaves:
        verdicts = [accepts(text, leaf, tmp_path) for text in (root(old), published, root(new))]
        assert verdicts == [True, True, new_alone]
    assert (key(old) in stored(tmp_path)) == old_signs
    assert ("need the old one" in ca_rotation.in_words(workers[0].signing().record)) != new_alone

    assert ca_rotation.retire(own)
    leaf = workers[0].signing().leaf("a.example")
    assert (own.certs / "ca.pem").read_text() == new.public_pem()
    assert accepts(root(new), leaf, tmp_path)
    assert accepts(root(old), leaf, tmp_path) == (root(old) == root(new))
    assert key(old) not in stored(tmp_path)


def test_an_overlap_ends_by_itself_and_is_the_only_one(tmp_path, cas):
    own = settings(tmp_path)
    trust = Trust(own)
    ca_rotation.rotate(own, cas("one"))
    with pytest.raises(SeamwitnessError, match="ca retire"):
        ca_rotation.rotate(own, cas("two"))
    ca_rotation.rotate(settings(tmp_path, ca_overlap_days=0), cas("two"))
    assert not accepts(root(cas("one")), trust.signing().leaf("a.example"), tmp_path)
    assert ca_rotation.rotate(settings(tmp_path, ca_overlap_days=0.3 / 86400), cas("own")).overlap
    wait_for(lambda: not trust.as_row().overlap_until)
    assert (own.certs / "ca.pem").read_text() == root(cas("own"))


def test_moving_to_ca_cert_over_a_restart_and_files_that_change_one_by_one(tmp_path, cas, caplog):
    leaving = Trust(settings(tmp_path))
    first = (tmp_path / "certs" / "ca.pem").read_text()
    cert, private = tmp_path / "cert.pem", tmp_path / "key.pem"
    cert.write_text(cas("one").public_pem())
    private.write_text(cas("one").pem())
    own = settings(tmp_path, ca_cert=cert, ca_key=private)
    trust = Trust(own)
    leaving.signing()  # It must not rotate back.
    assert ca_rotation.read_record(own.folder).current == cas("one").public_pem()
    assert accepts(first, trust.signing().leaf("a.example"), tmp_path)
    with pytest.raises(SeamwitnessError, match="replace that file"):
        ca_rotation.rotate(settings(tmp_path), cas("two"))

    cert.write_text(cas("two").public_pem())
    assert trust.signing().current.chain == cas("one").chain
    assert "keeping the CA as it was" in caplog.text
    private.write_text(cas("two").pem())
    assert trust.signing().current.chain == cas("two").chain

    for file in (cert, private):
        file.write_text(cas("own").pem())
    with caplog.at_level(logging.INFO):
        Trust(own)
    assert "the old key is gone" in caplog.text


HOSTS = ["example", "a.example", "x.a.example", "b.example", "anexample", "10.1.2.3", "192.0.2.1"]
HOSTS += ["2001:db8::1"]


@pytest.mark.parametrize(
    ("of_root", "of_team", "permitted"),
    [
        ("permitted;DNS:a.example", "permitted;DNS:example", [1, 2, 5, 6, 7]),
        ("excluded;DNS:b.example", "permitted;IP:10.0.0.0/255.0.0.0", [0, 1, 2, 4, 5]),
        ("permitted;DNS:.a.example", "excluded;IP:0.0.0.0/0.0.0.0", [2, 7]),
    ],
)
def test_constraints_of_the_whole_chain_are_judged_as_a_client_does(
    tmp_path, of_root, of_team, permitted
):
    make_ca(tmp_path, "root", f"nameConstraints=critical,{of_root}")
    make_ca(tmp_path, "middle", issuer="root")
    team = make_ca(tmp_path, "team", f"nameConstraints=critical,{of_team}", issuer="middle")
    signing, trusted = Trust(settings(tmp_path, ca_cert=team)).signing(), tmp_path / "root.pem"
    ours = [host for host in HOSTS if signing.may_sign_for(host)]
    theirs = [h for h in HOSTS if accepts(trusted.read_text(), signing.leaf(h), tmp_path, h)]
    assert ours == theirs == [HOSTS[i] for i in permitted]


def test_a_pki_that_constrains_subjects(tmp_path, monkeypatch):
    config = tmp_path / "openssl.cnf"
    config.write_text("[req]\ndistinguished_name = dn\n[dn]\n[corp]\nO = Corp\n")
    monkeypatch.setenv("OPENSSL_CONF", str(config))
    make_ca(tmp_path, "root", "nameConstraints=critical,permitted;dirName:corp")
    team = make_ca(tmp_path, "team", issuer="root", subject="/O=Corp/CN=team")
    ca = authority.load_ca(team)
    assert authority.may_sign_for(ca, "a.example")
    assert accepts(root(ca), authority.issue(ca, "a.example"), tmp_path)


@pytest.mark.parametrize(
    ("names", "permitted"),
    [
        (["A.Example."], [1, 2]),
        (["10.0.0.0/8"], [5]),
        (["example", "2001:db8::1"], [0, 1, 2, 3, 7]),
    ],
)
def test_its_own_constraints_leave_nothing_else_free(tmp_path, names, permitted):
    ca = authority.new_ca(constraints.permitting(names))
    theirs = [h for h in HOSTS if accepts(root(ca), authority.issue(ca, h), tmp_path, h)]
    assert theirs == [HOSTS[i] for i in permitted]
    for bad in ("*.example", "a.example:443", "https://a.example", "443"):
        with pytest.raises(SeamwitnessError, match="give a domain"):
            constraints.permitting([bad])


def test_a_chain_that_clients_would_reject_is_refused_with_the_cause(tmp_path):
    make_ca(tmp_path, "root", pathlen=0)
    mail = make_ca(tmp_path, "mail", "extendedKeyUsage=emailProtection")
    deep = make_ca(tmp_path, "deep", issuer="root")
    good = authority.load_ca(make_ca(tmp_path, "good"))
    team = authority.load_ca(make_ca(tmp_path, "team", issuer="good"))
    twin = authority.load_ca(make_ca(tmp_path, "good"))
    alone = authority.Identity(team.key, team.chain[:1]).pem()
    for text, cause in [
        (mail.read_text(), "without serverAuth"),
        (deep.read_text(), "path length"),
        (alone, "CN=good is missing"),
        (alone + twin.public_pem(), "clients would reject"),
        (alone + aged(good, timedelta(days=-1)).public_pem(), "CN=good in .* expired"),
    ]:
        (tmp_path / "file").write_text(text)
        with pytest.raises(SeamwitnessError, match=cause):
            authority.load_ca(tmp_path / "file")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, cas, encoding):
    text = cas("one-last").pem() + "Bag Attributes\n" + root(cas("two")) + "\n\n"
    (tmp_path / "file").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert authority.load_ca(tmp_path / "file").chain == cas("one-last").chain


def test_leaves_end_with_their_issuers_and_are_renewed(tmp_path, monkeypatch):
    make_ca(tmp_path, "root", days=3)
    signing = Trust(settings(tmp_path, ca_cert=make_ca(tmp_path, "team", issuer="root"))).signing()
    end = signing.current.chain[-1].not_valid_after_utc
    assert signing.leaf("a.example").chain[0].not_valid_after_utc == end
    leaves = tls._Leaves(signing, http2=False)
    today = leaves.context("a.example")
    monkeypatch.setattr(tls.time, "time", lambda: end.timestamp() - 1)
    assert leaves.context("a.example") is leaves.context("a.example") is not today
    assert leaves.refusal("a.example") is None
    monkeypatch.setattr(tls.time, "time", end.timestamp)
    assert leaves.refusal("a.example") == "ca_expired"


def test_an_expired_or_damaged_ca_says_what_to_do(tmp_path):
    own = settings(tmp_path)
    Trust(own)
    own.folder.ca.write_text(aged(authority.new_ca(), timedelta(days=-1)).pem())
    with pytest.raises(SeamwitnessError, match=r"expired on .*ca rotate"):
        Trust(own)
    assert ca_rotation.rotate(own, authority.new_ca()).overlap is None
    assert Trust(own).signing()
    assert {p.stat().st_mode & 0o77 for p in own.folder.ca.parent.glob("*.*")} == {0}
    ca_rotation.record_file(own.folder).write_text('{"current": "junk", "source": null}')
    with pytest.raises(SeamwitnessError, match="delete it"):
        Trust(own)


def test_warnings_come_in_good_time_and_once_a_day(caplog):
    ca = authority.new_ca()

    def about(use, days):
        return [expiry.describe(use, aged(ca, timedelta(days=days)).chain[0])]

    assert [len(expiry.warnings(about("issuer", days))) for days in (91, 89)] == [0, 1]
    assert [len(expiry.warnings(about("api_tls", days))) for days in (31, 29)] == [0, 1]
    assert "expired on" in expiry.warnings(about("proxy_tls", -1))[0]
    assert expiry.warnings(about("previous_ca", 1)) == []
    fresh = authority.issue(ca, "a.example").chain[0]
    assert expiry.warnings([expiry.describe("api_tls", fresh)]) == []
    reminder, due = expiry.Reminder(), about("ca", 5)
    for _ in range(2):
        reminder.check(due)
    assert caplog.text.count("rotate it") == 1
