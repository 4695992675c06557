import re
import shutil
import signal
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
import requests

import search
from tests import stores
from tests.commands import CHOLEC, background, here, needs_namespaces, wait_until, words

CREATE_MODEL = "/ajax-api/2.0/mlflow/registered-models/create"


@pytest.mark.slow
def test_the_ui_answers_only_those_who_have_its_address(searched, tmp_path):
    run, log = search.search_status("first", workspace=searched)["best"]["run_id"], tmp_path / "ui.log"
    with background(words(["ui", "--port", 0], searched), log) as server:
        url = urlsplit(wait_until(lambda: re.search(r"http://\S+", log.read_text()) or server.poll())[0])
        home, token = f"http://{url.netloc}", parse_qs(url.query)["token"][0]
        trial = f"{home}/get-artifact?run_id={run}&path=trial.json"

        for path in ("/", "/health", CREATE_MODEL, "/graphql", "/v1/traces", "/static-files/favicon.ico"):
            for method in ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
                assert requests.request(method, home + path, json={"name": "m"}).status_code == 403
        for wrong in ("", token[:-1], "é"):
            assert requests.get(trial, params={"token": wrong}).status_code == 403
        assert requests.get(trial, cookies={f"cholec-ui-{url.port}": "wrong"}).status_code == 403

        browser = requests.Session()
        cookie = browser.get(url.geturl()).headers["set-cookie"]
        assert {"HttpOnly", "SameSite=Strict"} <= set(cookie.split("; "))
        assert browser.get(trial).json()["record"]["state"] == "complete"
        for name, origin, status in (("theirs", f"http://127.0.0.1:{url.port + 1}", 403), ("mine", home, 200)):
            answer = browser.post(home + CREATE_MODEL, json={"name": name}, headers={"Origin": origin})
            assert answer.status_code == status
        assert requests.get(trial, headers={"Authorization": f"Bearer {token}"}).ok

        process = psutil.Process(server.pid)
        assert not process.children()
        assert token not in " ".join(process.cmdline())
        assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0
    assert log.read_text().count(token) == 1
    assert [model.name for model in stores.mlflow_client(searched).search_registered_models()] == ["mine"]


IN_A_BROWSER = """
import subprocess, sys
cholec, workspace, *chromium = sys.argv[1:]
server = subprocess.Popen([cholec, "ui", "--workspace", workspace], stdout=subprocess.PIPE, text=True)
try:
    subprocess.run([*chromium, server.stdout.readline().split()[-1]], check=True, timeout=150)
finally:
    server.kill()
"""


@pytest.mark.slow
def test_the_printed_address_shows_the_runs_in_a_browser(searched, tmp_path):
    needs_namespaces()
    if not shutil.which("chromium") or not shutil.which("ip"):
        pytest.skip("needs chromium and iproute2")
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    flags += " --disable-sync --no-sandbox --window-size=1600,1000 --virtual-time-budget=20000 --dump-dom"
    loopback_only = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    browser = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile"]
    command = [*loopback_only, sys.executable, "-c", IN_A_BROWSER, CHOLEC, searched, *browser]
    page = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"/runs/{search.search_status('first', workspace=searched)['run_id']}" in page


def test_a_named_servers_address_is_printed_without_its_password(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://user:hunter/2@127.0.0.1:5000")
    assert here("ui") == {"url": "http://127.0.0.1:5000"}
