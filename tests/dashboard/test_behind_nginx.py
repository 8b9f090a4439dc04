"""A walk through the dashboard in each browser, behind the nginx of docs/dashboard.md, with TLS and a password."""

import re
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest
from support.firefox import running_firefox
from support.following import eventually
from support.logs import web_line
from support.servers import free_port
from support.tiers import exhaustive
from support.web_servers import running_nginx

from zebralog import Store

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]

PASSWORD, PATIENCE_SECONDS = "open sesame", 180
MANUAL = Path(__file__).parents[2] / "docs/dashboard.md"
IS_SETTLED = "!document.querySelector('html[aria-busy], #headline[aria-busy], #chart[aria-busy]')"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("proxied")
    lines = [web_line("/cart" if n % 3 else "/pay", f"12/Mar/2025:09:{n:02}:00 +0000") for n in range(30)]
    (folder / "access.log").write_text("\n".join([*lines, ""]))
    Store(folder / "store").load(folder / "access.log")
    certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=zebra -addext subjectAltName=IP:127.0.0.1"
    files = ["-out", folder / "zebra.pem", "-keyout", folder / "zebra.key"]
    subprocess.run([program("openssl"), *certificate.split(), *files], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def url(serving, program, folder):
    (example,) = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    with serving(folder / "store", ZEBRA_PASSWORD=PASSWORD) as zebra:
        address = f"127.0.0.1:{free_port()}"
        here = {"listen 443": f"listen {address}", "http://127.0.0.1:8750": zebra, "/etc/nginx/tls": str(folder)}
        for written, meant in here.items():
            assert written in example
            example = example.replace(written, meant)
        with running_nginx(program, folder, f"access_log off; {example}"):
            yield f"https://{address}"


@pytest.fixture
def firefox_tab(program, tmp_path):
    with running_firefox(program, tmp_path, PASSWORD) as tab:
        yield tab
    assert tab.faults == []


@pytest.fixture
def chromium_tab(chromium):
    given, faults = {"username": "anyone", "password": PASSWORD}, []
    with chromium.new_context(ignore_https_errors=True, http_credentials=given, locale="en") as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        yield tab
    assert faults == []


@pytest.mark.parametrize("browser", exhaustive(["firefox", "chromium"], usual=["firefox"]))
def test_a_walk_through_the_dashboard(request, url, browser):
    tab = request.getfixturevalue(f"{browser}_tab")

    def shows(selector, text):
        found = f"{IS_SETTLED} && document.querySelector({selector!r})?.textContent.trim()"
        eventually(lambda: tab.evaluate(found), text, PATIENCE_SECONDS)

    tab.set_viewport_size({"width": 1200, "height": 1500})
    tab.goto(f"{url}/web?lang=zh")
    shows("#figure-requests data", "30")
    assert tab.evaluate("document.querySelector('#chart svg').getBoundingClientRect().height") > 100

    shows("#panel-pages a[title='只看 /pay']", "/pay")
    tab.click("#panel-pages a[title='只看 /pay']")
    shows("#figure-requests data", "10")
    tab.type("#where", "staus=200\n")
    shows("#refusal .muted", "是否想写 'status'？")
    tab.click("#rows")
    shows("#count", "10 行")

    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto(f"{url}/web/")  # a redirect, which must keep to TLS and the proxy's port
    shows("#figure-requests data", "30")
    assert tab.evaluate("[location.href, document.documentElement.scrollWidth <= innerWidth]") == [f"{url}/web", True]

    tab.goto(f"{url}/rules/classify")  # a form that is posted, which must not be taken for another site's
    tab.type("input[name=name]", browser)
    tab.type("[name=labels]", "kind = page")
    tab.click("form button.primary")
    eventually(lambda: tab.evaluate("location.pathname"), "/rules", PATIENCE_SECONDS)


def test_the_password_is_needed_and_long_queries_forms_and_downloads_get_through(url, folder):
    trusted = ssl.create_default_context(cafile=folder / "zebra.pem")
    with httpx.Client(base_url=url, verify=trusted, trust_env=False, timeout=PATIENCE_SECONDS) as client:
        assert [client.get(path).status_code for path in ("/web", "/web/rows.csv", "/healthz")] == [401, 401, 200]
        client.auth = ("anyone", PASSWORD)
        assert len(client.get("/web/rows.csv").text.splitlines()) == 31
        assert client.get("/web", params={"where": "path!=" + "x" * 20_000}).status_code == 200
        posted = client.post("/rules/try", data={"name": "x" * 2_000_000}, headers={"Origin": url})
        assert posted.status_code == 200
