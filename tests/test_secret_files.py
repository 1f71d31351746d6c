"""Each secret setting can come from a file."""

import os

import pytest

from harness import cli
from seamwitness import settings
from seamwitness.errors import SeamwitnessError

VALUES = {
    "api_token": "hidden",
    "upstream_proxy": "http://me:hidden@proxy.example:3128",
    "webhook_url": "https://a.example/hidden",
    "webhook_secret": "whsec_hidden" + "A" * 26,
}


@pytest.fixture(autouse=True)
def _own_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SEAMWITNESS_")]:
        monkeypatch.delenv(name)


def test_each_secret_has_a_file():
    fields = settings.Settings.model_fields
    secret = {name for name, field in fields.items() if not field.repr}
    assert secret | {f"{name}_file" for name in secret} == settings.SECRETS.keys() <= fields.keys()


@pytest.mark.parametrize("way", ["flag", "variable", "key"])
@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", ""), ("utf-8-sig", " \r\n\r\n"), ("utf-16", "\r\n")]
)
def test_a_file_gives_the_same_as_the_value(tmp_path, monkeypatch, way, encoding, end):
    flags = dict.fromkeys(settings.Settings.model_fields)
    for name, value in VALUES.items():
        (tmp_path / name).write_bytes((value + end).encode(encoding))
        if way == "flag":
            flags[f"{name}_file"] = name
        elif way == "variable":
            monkeypatch.setenv(f"SEAMWITNESS_{name.upper()}_FILE", name)
        else:
            with settings.CONFIG_FILE.open("a") as file:
                file.write(f'{name}_file = "{name}"\n')
    loaded = settings.load(flags)
    assert loaded.model_dump(include=set(VALUES)) == VALUES
    assert loaded.sha256() == settings.Settings(**VALUES).sha256()
    assert "me:hidden" not in repr(loaded)


def test_the_usual_order_decides_between_a_secret_and_its_file(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("filed")
    monkeypatch.setenv("SEAMWITNESS_API_TOKEN", "variable")
    settings.CONFIG_FILE.write_text('api_token_file = "missing"')
    assert settings.load({"api_token_file": None}).api_token == "variable"
    assert settings.load({"api_token_file": "token"}).api_token == "filed"
    monkeypatch.setenv("SEAMWITNESS_API_TOKEN_FILE", "token")
    with pytest.raises(SeamwitnessError, match="SEAMWITNESS_API_TOKEN_FILE, not both"):
        settings.load({"api_token_file": None})


def test_a_role_reads_only_its_own_files_and_a_pipe_will_do():
    reading, writing = os.pipe()
    os.write(writing, b"piped\n")
    os.close(writing)
    flags = {"role": "api", "api_token_file": f"/dev/fd/{reading}", "upstream_proxy_file": "none"}
    assert settings.load(flags).api_token == "piped"
    os.close(reading)


def test_a_command_takes_its_proxy_url_from_a_file(tmp_path):
    (tmp_path / "url").write_text("http://coder:hidden@proxy:8080\r\n")
    printed = cli("env", "--proxy-url-file", "url", "--format", "env", cwd=tmp_path).stdout
    assert "HTTPS_PROXY=http://coder:hidden@proxy:8080\n" in printed


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "No such file"),
        (b" \n", "empty"),
        (b"hidden\nhidden", "one line"),
        (b"hidden\xff", "not UTF-8"),
        (b"hidden" * 3000, "16 KiB"),
        (b"socks://hidden", "http"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named_and_not_quoted(tmp_path, data, cause):
    if data:
        (tmp_path / "file").write_bytes(data)
    with pytest.raises(
        SeamwitnessError, match=rf"--upstream-proxy-file \(file\).*{cause}"
    ) as error:
        settings.load({"upstream_proxy_file": "file"})
    assert "hidden" not in str(error.value)


def test_an_unknown_home_folder_is_bad_input():
    with pytest.raises(SeamwitnessError, match="--api-token-file"):
        settings.load({"api_token_file": "~no-such-user/token"})
