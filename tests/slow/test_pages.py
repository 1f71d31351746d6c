"""The review pages of a real sidecar, in Debian's Chromium."""

import re
import shlex
import shutil

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from guards.live import beside, held
from harness import API_TOKEN, cli
from review.live import opened, shown, token, worked

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

MARKUP = "<img src=x onerror=alert(1)></code><script>alert(2)</script>"
AUTHENTICATOR = {"protocol": "ctap2", "transport": "internal", "hasResidentKey": True}
AUTHENTICATOR |= {"hasUserVerification": True, "isUserVerified": True}
WORST_CONTRAST = """() => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((n) => n / 255)
      .map((n) => (n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const hasText = (node) => [...node.childNodes].some((c) => c.nodeType === 3 && c.data.trim());
  return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((node) => {
    const ratio = light(getComputedStyle(node).color) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # Nothing but this machine has an address, whatever Chromium would like to fetch.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[rules])


@pytest.fixture
def page(browser, sidecar):
    """It has a passkey's device. A dialog, a violation or a request to elsewhere fails the test."""
    base = sidecar.api_url.replace("127.0.0.1", "localhost")
    with browser.new_context(base_url=base) as context:
        own, troubles = context.new_page(), []
        own.set_default_timeout(20_000)
        own.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        own.on("pageerror", troubles.append)
        own.on("console", lambda said: "Policy" in said.text and troubles.append(said.text))
        own.on(
            "request",
            lambda r: r.url.startswith(("http://localhost", "file")) or troubles.append(r),
        )
        devtools = context.new_cdp_session(own)
        devtools.send("WebAuthn.enable")
        devtools.send("WebAuthn.addVirtualAuthenticator", {"options": AUTHENTICATOR})
        own.troubles = troubles
        yield own
        assert troubles == []


def log_in(page, secret=API_TOKEN, path="/review"):
    page.goto(path)
    page.get_by_label("API token").fill(secret)
    page.keyboard.press("Enter")
    page.wait_for_url(f"**{path}")


def enrol(page, name):
    page.goto("/review/people")
    page.get_by_label("Your name").fill(name)
    page.get_by_role("button", name="Make a passkey").click()


def sign(page, run, stance="Attest.", note=""):
    page.goto(f"/review/runs/{run['id']}")
    page.get_by_label(stance).check()
    page.get_by_label("A note").fill(note)
    page.get_by_role("button", name="Continue to signing").click()
    page.get_by_role("button", name="Sign with a passkey").click()


def tab_to(page, text):
    for _ in range(80):
        page.keyboard.press("Tab")
        focused = page.locator(":focus")
        if text in focused.evaluate("node => (node.labels?.[0] ?? node).innerText"):
            assert focused.evaluate("node => getComputedStyle(node).outlineStyle") == "solid"
            return
    pytest.fail(f"the keyboard does not reach {text!r}")


def test_by_keyboard_alone_from_the_login_to_a_passkeys_receipt(page, sidecar, upstream):
    run = worked(sidecar, upstream, seen="rm -rf /srv", owner="First Reviewer", promise="Only look")
    worked(sidecar, upstream, owner="First Reviewer")
    press, type = page.keyboard.press, page.keyboard.type

    def follow(text, url):
        tab_to(page, text)
        press("Enter")
        page.wait_for_url(url)

    page.goto("/")
    expect(page.get_by_label("API token")).to_be_focused()
    type(f"{API_TOKEN}\n")
    page.wait_for_url("**/review")
    follow("People", "**/people")
    tab_to(page, "Your name")
    type("First Reviewer\n")
    page.wait_for_url("**/people?added=*")
    follow("Attention", "**/review")
    expect(page.locator(".runs a").first).to_have_text("Only look")
    follow("Only look", f"**/{run['id']}")

    sizes = page.locator("body *").evaluate_all("all => all.map(n => getComputedStyle(n).fontSize)")
    expect(page.locator("h1")).to_have_css("font-size", max(sizes, key=lambda s: float(s[:-2])))
    assert page.locator("main").inner_text().startswith("First Reviewer\n")
    headings = ["What was asked", "What the agent did", "Where its account differs 1"]
    headings += ["What is not known", "Who observed it", "Timeline", "Spend", "Sign-off"]
    expect(page.locator("h2")).to_have_text(headings)
    expect(page.locator(".said code")).to_have_text('{"command": "ls"}')
    expect(page.locator(".seen code")).to_have_text('{"command": "rm -rf /srv"}')
    assert page.locator(".said").bounding_box()["y"] == page.locator(".seen").bounding_box()["y"]

    tab_to(page, "Attest.")
    press("Space")
    tab_to(page, "A note")
    type("Größe & <b> restored\n")
    page.wait_for_url("**/draft")
    follow("Sign with a passkey", "**/receipts/*")
    [receipt] = sidecar.items("/v1/receipts", run=run["id"])
    assert (receipt["person"], receipt["note"]) == ("First Reviewer", "Größe & <b> restored")
    assert (shown(sidecar, run)["state"], sidecar.verify().returncode) == ("attested", 0)
    follow("Attention", "**/review")
    expect(page.locator("#findings").get_by_text("Only look")).to_have_count(0)


def test_a_passkey_signs_only_once_granted_and_only_what_was_read(page, sidecar, upstream):
    run, reader = worked(sidecar, upstream), token(sidecar, "read")
    log_in(page, reader["secret"], f"/review/runs/{run['id']}")
    expect(page.locator("h1")).to_have_text("Nobody")
    expect(page.get_by_text("Address this")).to_have_count(0)
    enrol(page, "O'Reviewer")
    expect(handover := page.locator("#handover textarea")).to_be_visible()
    _, *words = shlex.split(handover.input_value())
    sign(page, run)
    expect(page.get_by_role("alert")).to_contain_text("No passkey")
    assert cli(*words, SEAMWITNESS_DATA=str(sidecar.data)).returncode == 0

    page.goto(f"/review/runs/{run['id']}")
    page.get_by_label("Attest.").check()
    page.get_by_role("button", name="Continue to signing").click()
    resolution = {"item": "assumption-1", "by": "a", "why": "b"}
    sidecar.api.post(f"/v1/runs/{run['id']}/resolutions", json=resolution).raise_for_status()
    page.get_by_role("button", name="Sign with a passkey").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since you read it")

    with page.expect_request("**/sign") as sent:
        sign(page, run, "Repudiate.", "Not mine")
    expect(page.locator(".lead")).to_contain_text("repudiated 1 run")
    again = page.request.post(sent.value.url, data=sent.value.post_data)
    assert (again.status, "signed this already" in again.text()) == (409, True)
    assert len(shown(sidecar, run)["receipts"]) == 1

    sidecar.api.post(f"/v1/tokens/{reader['name']}/revoke").raise_for_status()
    page.reload()
    expect(page.locator("h1")).to_have_text("Log in")


@pytest.fixture
def every_page(page, sidecar, upstream):
    """Goes through them, for a run whose every text is markup or too long for a phone."""
    made_up = {"type": "tool", "name": f"\u202e{MARKUP}", "arguments": {}}
    long = f"{MARKUP}{'W' * 300}"
    charter = {"promise": long, "assumptions": [long, "Another"], "owner": long[:100]}
    run = worked(
        sidecar, upstream, MARKUP, f"seen{long}", f"said{long}", [made_up], long, **charter
    )
    log_in(page)
    enrol(page, MARKUP)
    page.wait_for_url("**/people?added=*")

    def visit():
        page.goto(f"/review/runs/{run['id']}")
        page.locator("#unknown summary").last.click()
        page.locator("#unknown [name=by]").last.fill(MARKUP)
        page.locator("#unknown [name=why]").last.fill(MARKUP)
        page.keyboard.press("Enter")
        page.wait_for_url("**#addressed")
        exchange = f"/exchanges/{sidecar.exchanges(run)[0]['id']}"
        for path in ("", "/runs", f"/runs/{run['id']}", exchange, "/people", "/health", "/no"):
            yield path.partition("_")[0], page.goto(f"/review{path}")
        sign(page, run, note=MARKUP)
        page.wait_for_url("**/receipts/*")
        yield "receipt", page.reload()
        yield "print", page.goto(f"{page.url}/print")

    return visit()


def test_markup_stays_text_under_a_strict_policy(page, every_page, tmp_path):
    for name, answer in every_page:
        policy = answer.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy
        expect(page.locator("body img, body script")).to_have_count(0)
        assert (MARKUP in page.locator("main").inner_text()) == (name not in ("/health", "/no"))
        assert "\u202e" not in page.content()
        if name == "/runs/run":
            for place in (".said code", ".seen code", ".difference h3", ".timeline code", "#did"):
                expect(page.locator(place).first).to_contain_text(MARKUP)
            expect(page.locator("#observers li").last).to_contain_text(MARKUP)
            inject = "() => document.body.insertAdjacentHTML('beforeend', '<img src=x>')"
            with pytest.raises(Exception, match="TrustedHTML"):
                page.evaluate(inject)
            page.troubles.clear()
    (file := tmp_path / "receipt.html").write_bytes(answer.body())
    page.goto(file.as_uri())
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("blockquote")).to_have_css("border-left-width", "4px")
    assert page.pdf().startswith(b"%PDF")


def test_every_page_fits_a_phone_and_is_legible_light_and_dark(page, every_page):
    page.set_viewport_size({"width": 320, "height": 640})
    for name, _ in every_page:
        page.locator("details").evaluate_all("all => all.forEach((node) => (node.open = true))")
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, name
        colours = set()
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(WORST_CONTRAST) >= 4.5, (name, scheme)
            colours.add(page.evaluate("getComputedStyle(document.body).color"))
        assert len(colours) == (1 if name == "print" else 2)


@pytest.fixture
def guarded(serve, tmp_path):
    (tmp_path / "policy.toml").write_text(
        """
        hold = [{ name = "payments", method = "POST", host = "bank.example" }]
        effect = [{ name = "orders", method = "PUT" }]
        irreversibility = [{ name = "harm", limit = 4 }]
        pin = [{ name = "tools" }]
        """
    )
    return serve("--policy", tmp_path / "policy.toml")


def test_a_person_answers_the_guards(page, guarded, upstream):
    client, site = guarded.client(run := guarded.open_run()), guarded.api_url
    site, listing = (
        site.replace("127.0.0.1", "localhost"),
        {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
    )
    for text in "Reads", f"{MARKUP}\U000e0041\ufe01{'W' * 300}":
        result = {"id": 1, "result": {"tools": [{"name": "read", "description": text}]}}
        upstream.respond = lambda peer, result=result: peer.answer(result)
        client.post("https://tools.example/mcp", json=listing)
    upstream.respond = lambda peer: peer.answer(status=504 if peer.seen.method == "PUT" else 200)
    client.put("https://shop.example/")
    paying = beside(client.post, "https://bank.example/", content=f"{MARKUP}\u202e".encode())
    held(guarded, run)
    page.set_viewport_size({"width": 320, "height": 640})

    def follow(text):
        page.get_by_role("link", name=text).click()
        page.wait_for_load_state()
        expect(page.locator("body img, body script")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, text
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(WORST_CONTRAST) >= 4.5, (text, scheme)

    def submit(button, **fields):
        for name, value in fields.items():
            page.locator(f"[name={name}]").first.fill(value)
        with page.expect_navigation(url="**/guards"):
            page.get_by_role("button", name=button).click()

    page.goto(f"{site}/review")
    page.get_by_label("API token").fill(API_TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator(".notice")).to_contain_text(
        "1 action is held, 1 tool server has changed, 1 effect"
    )
    follow("The guards need you")
    follow("POST on bank.example")
    expect(page.locator("pre")).to_contain_text(f"{MARKUP}\\u202e")
    submit("Approve, once", by="On Call")
    assert paying.result().is_success
    follow("tools.example")
    expect(page.locator(".added")).to_contain_text(f"{MARKUP}\\U000e0041\\ufe01")
    page.get_by_label("Pin this").check()
    submit("Record", by="On Call")
    page.get_by_text("Settle effect").click()
    page.get_by_label("it did not happen").check()
    submit("Record", by="On Call", why="No such order")
    submit("Stop")
    assert client.get("https://a.example/").status_code == 403
    submit("Resume all agents")
    assert client.get("https://a.example/").is_success
    assert [one["pinned_by"] for one in guarded.items("/v1/pins")] == ["On Call"]
    assert guarded.items("/v1/effects") == []

    reader, csrf = session(guarded, token(guarded, "read")["secret"])
    stop = {"csrf": csrf, "choice": "stop"}
    assert reader.post("/review/guards/switch", data=stop).status_code == 403
    assert reader.get("/review/holds/1").status_code == 403


def test_a_page_on_another_port_cannot_send_a_form(page, sidecar, plain_upstream):
    """To the cookie it is the same site. Here it even knows the form's token."""
    run = opened(sidecar)
    log_in(page, path=f"/review/runs/{run['id']}")
    target, csrf = f"{page.url}/resolve", page.locator("[name=csrf]").first.input_value()
    fields = {"csrf": csrf, "item": "assumption-1", "by": "a", "why": "b"}
    inputs = "".join(f'<input name="{name}" value="{value}">' for name, value in fields.items())
    form = f'<form method="post" action="{target}">{inputs}<button>Go</button></form>'.encode()
    plain_upstream.respond = lambda peer: peer.answer(form, headers={"content-type": "text/html"})
    page.goto(f"http://localhost:{plain_upstream.port}/")
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("came from another site")
    assert sidecar.api.get(f"/v1/runs/{run['id']}/frame").json()["addressed"] == []


def session(sidecar, secret):
    client = httpx2.Client(base_url=sidecar.api_url, trust_env=False)
    answer = client.post("/review/login", data={"token": secret, "next": "//a.example"})
    assert (answer.status_code, answer.headers["location"]) == (303, "/review")
    assert "httponly" in answer.headers["set-cookie"].lower()
    assert secret not in answer.headers["set-cookie"]
    return client, re.search(r'name="csrf" value="(.+?)"', client.get("/review").text)[1]


def test_every_form_needs_its_own_sessions_token_origin_and_role(sidecar):
    run = opened(sidecar)
    (admin, csrf), (reader, theirs) = (
        session(sidecar, token(sidecar, r)["secret"]) for r in ("admin", "read")
    )
    forms = [f"/runs/{run['id']}/{name}" for name in ("resolve", "spot", "draft", "sign")]
    for path in (f"/review{form}" for form in (*forms, "/people", "/logout")):
        for sent, headers in (
            ({}, {}),
            ({"csrf": theirs}, {}),
            ({"csrf": csrf}, {"origin": "http://127.0.0.1:1"}),
            ({"csrf": csrf}, {"origin": "null"}),
            ({"csrf": csrf}, {"sec-fetch-site": "same-site"}),
        ):
            assert admin.post(path, data=sent, headers=headers).status_code == 403
        needs_more = path.endswith(("resolve", "spot", "people"))
        assert (reader.post(path, data={"csrf": theirs}).status_code == 403) == needs_more
    assert reader.get("/review").headers["location"] == "/review/login"

    cookie = {"cookie": "; ".join(map("=".join, admin.cookies.items()))}
    assert admin.get("/v1/runs", headers=cookie).status_code == 401
    foreign = {"origin": "https://a.example"}
    assert (
        admin.post("/review/login", data={"token": API_TOKEN}, headers=foreign).status_code == 403
    )
    assert admin.post("/review/login", data={"token": "wrong"}).status_code == 401
    assert admin.post("/review/login", data={"token": "x" * 70_000}).status_code == 413
    admin.post("/review/logout", data={"csrf": csrf})
    assert admin.get("/review/health", headers=cookie).status_code == 303
    admin.close(), reader.close()
