"""The destination rules, judged without dialling anything."""

import asyncio
import socket
from ipaddress import ip_address
from types import SimpleNamespace

import psutil
import pytest

from seamwitness.destinations import Destinations
from seamwitness.settings import Settings
from seamwitness_addons import router

PUBLIC = "93.184.215.14"


def refusal(host, address=None, port=443, **settings):
    rules = Destinations(Settings(**settings))
    route = rules.route(host, port)
    return rules.refuse_name(route) or rules.refuse_address(route, ip_address(address or host))


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254"),
        *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fd00::1"),
        *("fec0::1", "ff02::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::10.0.0.1"),
    ],
)
def test_what_is_not_public_is_refused_also_behind_a_name(address):
    assert refusal(address) == refusal("innocent.example", address) == "private_destination"


@pytest.mark.parametrize("address", [PUBLIC, "2606:4700::1", f"64:ff9b::{PUBLIC}"])
def test_public_addresses_are_admitted(address):
    assert refusal("a.example", address) is None


@pytest.mark.parametrize(
    ("rule", "admitted"),
    [
        ("db.internal", True),
        ("DB.Internal.", True),
        ("db.internal:443", True),
        ("*.internal", True),
        ("10.1.2.3", True),
        ("10.0.0.0/8", True),
        ("10.0.0.0/8:443", True),
        ("443", True),
        (":443", True),
        ("db.internal:80", False),
        ("b.internal", False),
        ("*.db.internal", False),
        ("10.2.0.0/16", False),
        ("[fd00::1]:443", False),
    ],
)
def test_allow_takes_a_host_a_port_or_a_network(rule, admitted):
    assert (refusal("db.internal", "10.1.2.3", allow=[rule]) is None) == admitted


def test_an_allow_list_refuses_other_names_before_any_lookup():
    rules = Destinations(Settings(allow_public=["*.example.com"], allow=["10.0.0.0/8"]))
    assert rules.refuse_name(rules.route("secret.example.net", 443)) == "unlisted_destination"
    assert rules.refuse_name(rules.route(PUBLIC, 443)) == "unlisted_destination"
    assert refusal("api.example.com", PUBLIC, allow_public=["*.example.com"]) is None
    assert (
        refusal("api.example.com", "10.0.0.1", allow_public=["*.example.com"])
        == "private_destination"
    )


def test_allowing_a_port_does_not_widen_the_public_allow_list():
    settings = {"port": 8000, "allow": ["8000"], "allow_public": ["a.example"]}
    assert refusal(PUBLIC, **settings) == "unlisted_destination"
    assert refusal("10.0.0.1", **settings) is None


def test_the_own_ports_are_refused_on_each_address_of_this_machine():
    interfaces = psutil.net_if_addrs().values()
    own = [a.address for found in interfaces for a in found if a.family == socket.AF_INET]
    assert {refusal(address, port=8471, allow=["0.0.0.0/0"]) for address in own} == {"own_port"}


def test_only_the_admitted_addresses_of_a_name_may_be_dialled(monkeypatch):
    async def both(_):
        return ["10.0.0.1", PUBLIC]

    monkeypatch.setattr(router, "_resolve", both)
    own, conn = router.Router(Destinations(Settings()), None), SimpleNamespace(vetted={})
    flow = SimpleNamespace(request=SimpleNamespace(host="a.example", port=443))
    assert asyncio.run(own.vet(conn, flow, own.route(flow))) is None
    assert conn.vetted == {("a.example", 443): router.Direct([PUBLIC], 443)}


def test_connect_to_admits_only_a_target_that_it_names():
    assert refusal("a.example", "10.0.0.1", connect_to=["a.example:443:10.0.0.1:8443"]) is None
    assert refusal("a.example", "10.0.0.1", connect_to=[":443::8443"]) == "private_destination"
    assert refusal("a.example", "127.0.0.1", connect_to=["::127.0.0.1:8471"]) == "own_port"


def test_a_proxy_on_its_own_refuses_the_api_port_everywhere():
    assert refusal(PUBLIC, port=8471) is None
    assert refusal(PUBLIC, port=8471, role="proxy") == "own_port"


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"allow": ["llm.internal"]}, True),
        ({"allow": ["10.0.0.5:443"]}, True),
        ({"provider": ["*.internal"]}, True),
        ({"connect_to": ["llm.internal::10.0.0.5:"]}, True),
        ({"allow": ["10.0.0.0/8", "*.internal", "443"]}, False),
        ({"connect_to": ["::10.0.0.5:"]}, False),
    ],
)
def test_admitting_a_range_does_not_vouch_for_the_hosts_in_it(settings, named):
    rules = Destinations(Settings(**settings))
    assert rules.is_named(rules.route("llm.internal", 443), ip_address("10.0.0.5")) == named
