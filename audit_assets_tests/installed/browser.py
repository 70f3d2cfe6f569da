"""Headless Chromium, and Dagster's UI for it to look at."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@contextmanager
def open_browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "These tests need chromium on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()


def new_page(browser, width=1280, height=900):
    """A page that reaches nothing beyond this machine; `page.refused` has what it tried."""
    page = browser.new_page(viewport={"width": width, "height": height})
    page.set_default_timeout(60_000)
    page.refused = []

    def refuse(route):
        page.refused.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith(("file:", "http://127.0.0.1:")), refuse)
    return page


@contextmanager
def serving(command, folder, environment):
    """Run a command that serves Dagster's UI and takes `--port`. Gives its address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, log = f"http://127.0.0.1:{port}", folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*map(str, command), "--port", str(port)],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        give_up = time.monotonic() + 180
        while not _answers(address):
            assert server.poll() is None and time.monotonic() < give_up, log.read_text()
            time.sleep(0.5)
        yield address
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def fetch(request):
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return response.read()


def _answers(address):
    try:
        return bool(fetch(f"{address}/server_info"))
    except OSError:
        return False
