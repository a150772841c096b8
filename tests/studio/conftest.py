"""The real server on loopback, and a page of it in a real Chromium."""

import re
import sys
import textwrap
import threading
from contextlib import ExitStack
from urllib.parse import quote, urlencode

import httpx
import pytest
from browsers import chromium

from harnest.studio import Studio

# The browser's own line for a refused call. A view is meant to handle those.
REFUSED_CALL = re.compile(r"Failed to load resource: .* status of (400|401|404|409) ")


class Served:
    def __init__(self, folder, store, place=None):
        self.folder, self.store = folder, str(store)
        self._server = Studio(place or folder, self.store)
        self.url = self._server.url
        self.origin, self.token = self.url.split("/#token=")
        self.client = httpx.Client(
            base_url=f"{self.origin}/api/",
            headers={"Authorization": f"Bearer {self.token}"},
            follow_redirects=True,
            trust_env=False,
            verify=False,  # There is no TLS, and loading certificates is slow.
            timeout=60,
        )
        self._thread = threading.Thread(target=self._server.serve, daemon=True)
        self._thread.start()

    def stop(self):
        self.client.close()
        self._server.stop()
        self._thread.join()

    def get(self, name, /, **query):
        return _accepted(self.client.get(name, params=query or None))

    def post(self, name, /, **body):
        return _accepted(self.client.post(name, json=body))

    def refused(self, method, name, /, **given):
        """The error of a call that must fail, with its HTTP status."""
        reply = self.client.request(
            method, name, **{"params" if method == "GET" else "json": given}
        )
        assert reply.is_client_error, reply.text
        return reply.json()["error"] | {"status": reply.status_code}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def open_python(self, name, code):
        self.write(name, code)
        return self.post("graph/open", id=name)

    def run(self, source, input=None, **options):
        return self.settled(self.post("run/start", source=source, input=input, **options)["run_id"])

    def news(self, run_id, cursor=""):
        """Each piece of the run's news, as it comes."""
        while True:
            yield (news := self.get("run/news", run=run_id, cursor=cursor))
            cursor = news["cursor"]

    def settled(self, run_id):
        """The run, once nobody drives it."""
        next(news for news in self.news(run_id) if not news["run"]["driven"])
        return self.get("run", run=run_id)


def _accepted(reply):
    assert reply.is_success, reply.text
    return reply.json()


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts a server, on a target if one is given. All of a test's share a folder and a store."""
    monkeypatch.delenv("HARNEST_MODEL", raising=False)
    monkeypatch.setattr(sys, "path", [*sys.path])
    folder = tmp_path / "graphs"
    folder.mkdir()
    with ExitStack() as stack:

        def start(target=None):
            served = Served(folder, tmp_path / "runs", target)
            stack.callback(served.stop)
            return served

        yield start


@pytest.fixture
def studio(serve):
    return serve()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, studio):
    """At the home view. The test fails if the page throws, logs an error, breaks its
    Content-Security-Policy (which Chromium logs as one) or asks another origin for anything.
    """
    from playwright.sync_api import expect

    faults = []

    def on_console(message):
        is_call = message.location["url"].startswith(f"{studio.origin}/api/")
        if message.type == "error" and not (is_call and REFUSED_CALL.match(message.text)):
            faults.append(message.text)

    def on_request(request):
        if not request.url.removeprefix("blob:").startswith(f"{studio.origin}/"):
            faults.append(f"A request went to {request.url}")

    expect.set_options(timeout=20_000)
    # Without a GPU, a spinner that turns while a test waits costs more than the test.
    size = {"width": 1440, "height": 900}
    with browser.new_context(viewport=size, reduced_motion="reduce") as context:
        context.set_default_timeout(20_000)
        context.on("console", on_console)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("request", on_request)
        page = context.new_page()
        page.goto(studio.url)
        page.get_by_role("navigation", name="Studio").wait_for()
        yield page
        assert faults == []


@pytest.fixture
def visit(page, studio):
    def go(view, id="", /, **params):
        path = f"{view}/{quote(id, safe='')}" if id else view
        page.goto(f"{studio.origin}/#/{path}" + (f"?{urlencode(params)}" if params else ""))

    return go
