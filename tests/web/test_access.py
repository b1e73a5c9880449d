import logging
import subprocess

import pytest
import requests

from jobledger.config import load_config
from jobledger.config.web import WebSettings
from jobledger.schemas.errors import LedgerError, UsageError
from jobledger.web.server import listening
from tests.web.conftest import Site
from tests.web.jobs import SMALL

ANY_PORT = "127.0.0.1:0"
GUARDED = [
    "",
    "api/report/usage",
    "api/report/usage?format=csv",
    "api/sources",
    "api/changes",
    "api/job?id=1.0",
    "api/feed",
    "api/feed/alerts",
    "metrics",
]


def test_nothing_is_told_without_the_token(session, site):
    session.send(SMALL)
    wrong = [None, "Bearer", "Bearer wrong", "Bearer é", f"Basic {site.token}", site.token]
    for path in GUARDED:
        for header in [*wrong, f"Bearer {site.token[:-1]}"]:
            reply = site.get(path, headers={"Authorization": header})
            assert (path, header, reply.status_code) == (path, header, 401)
            assert reply.headers["WWW-Authenticate"].startswith("Bearer")
            assert "physics" not in reply.text
        assert site.get(path, stream=True).status_code == 200


def test_the_token_counts_only_in_the_header(site):
    reply = site.get(
        "api/sources",
        params={"token": site.token, "access_token": site.token},
        cookies={"token": site.token},
        headers={"Authorization": None},
    )
    assert reply.status_code == 401


def test_probes_and_the_pages_files_need_no_token(site):
    del site.headers["Authorization"]
    assert site.get("healthz").text == "ok\n"
    assert site.get("static/main.js").status_code == 200
    assert site.get("static/").status_code == 403


def test_readiness_follows_the_process_but_names_no_source(site, monkeypatch):
    del site.headers["Authorization"]
    monkeypatch.setattr("jobledger.web.health.problems", list)
    assert site.get("readyz").status_code == 200
    monkeypatch.setattr("jobledger.web.health.problems", lambda: ["ap1 has stopped"])
    reply = site.get("readyz")
    assert (reply.status_code, reply.text) == (503, "not ready\n")


def test_every_reply_has_the_content_policy_and_figures_are_not_cached(site):
    for path in ("", "static/main.js", "nowhere"):
        policy = site.get(path).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert "unsafe" not in policy
    assert site.post("api/sign-in").headers["Cache-Control"] == "no-store"


def test_the_token_is_created_for_its_owner_alone_kept_and_never_logged(session, caplog):
    caplog.set_level(logging.DEBUG)
    path = session.config.data / "web.token"
    with listening(session, WebSettings(ANY_PORT)):
        token = path.read_text().strip()
    with listening(session, WebSettings(ANY_PORT)) as url:
        assert Site(url, token).get("").ok
        assert not Site(url, f"{token}\x01").get("").ok  # a malformed header
    assert len(token) >= 43
    assert path.stat().st_mode & 0o777 == 0o600
    assert str(path) in caplog.text
    assert token not in caplog.text


def test_a_token_can_be_saved_by_any_editor_or_given_in_a_variable(session, tmp_path, monkeypatch):
    (tmp_path / "token").write_text("\ufeffopen sesame \r\n")
    monkeypatch.setenv("PAGE_TOKEN", "open sesame")
    for given in ({"token_file": tmp_path / "token"}, {"token_env": "PAGE_TOKEN"}):
        with listening(session, WebSettings(ANY_PORT, **given)) as url:
            assert Site(url, "open sesame").get("").ok


@pytest.mark.parametrize("text", ["", "\n", "  \n"])
def test_an_empty_token_is_refused(session, tmp_path, text):
    (tmp_path / "token").write_text(text)
    settings = WebSettings(ANY_PORT, token_file=tmp_path / "token")
    with pytest.raises(UsageError, match="token"), listening(session, settings):
        pass


def test_a_pages_key_is_worthless_to_whoever_takes_the_port_next(session):
    with listening(session, WebSettings(ANY_PORT)) as url:
        token = (session.config.data / "web.token").read_text().strip()
        key = Site(url, token).post("api/sign-in").json()["key"]
        assert Site(url, key).get("").ok
    with listening(session, WebSettings(ANY_PORT)) as url:
        assert Site(url, key).get("").status_code == 401


def test_over_tls_a_page_stays_signed_in_across_a_restart(session, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True)
    settings = WebSettings(ANY_PORT, cert_file=cert, key_file=key)
    with listening(session, settings) as url:
        token = (session.config.data / "web.token").read_text().strip()
        page_key = Site(url, token).post("api/sign-in", verify=cert).json()["key"]
    with listening(session, settings) as url:
        assert Site(url, page_key).get("", verify=cert).ok
        with pytest.raises(requests.ConnectionError):
            Site(url.replace("https", "http"), token).get("")


def test_a_port_in_use_is_named(session, site):
    taken = WebSettings(site.url.removeprefix("http://").rstrip("/"))
    with pytest.raises(LedgerError, match="already in use"), listening(session, taken):
        pass


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('listen = "0.0.0.0:8080"', "in clear"),
        ('listen = "8080"', "a host and a port"),
        ('listen = "http://127.0.0.1:8080"', "a host and a port"),
        ('listen = "127.0.0.1:80800"', "a host and a port"),
        ('key_file = "key.pem"', "needs a `cert_file`"),
    ],
)
def test_a_wrong_web_section_says_what_to_write(tmp_path, lines, message):
    (tmp_path / "config.toml").write_text(f"[web]\n{lines}\n")
    with pytest.raises(UsageError, match=message):
        load_config(tmp_path / "config.toml")
