"""`adk web` in Chromium. Each test leaves a screenshot in its temporary folder."""

import pytest
from browsers import chromium
from framework_tools import COMPLAINT, MUG, THANKS
from playwright.sync_api import expect
from servers import free_port

pytestmark = pytest.mark.xdist_group("adk_web")

# ADK's page takes its fonts and icons from Google.
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def context(workspace):
    command = "adk", "web", "--no-reload", "agents"
    server = workspace.serve(*command, port=free_port(), ready="/list-apps")
    with chromium(ONLY_LOOPBACK) as browser, server as url:
        size = {"width": 1440, "height": 1400}
        expect.set_options(timeout=20_000)
        yield browser.new_context(base_url=url, viewport=size, reduced_motion="reduce")


@pytest.fixture
def page(context, tmp_path):
    """The test fails if the page throws, or the server fails a request."""
    faults = []
    with context.new_page() as page:
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("response", lambda reply: reply.status >= 500 and faults.append(reply.url))
        yield page
        page.screenshot(path=tmp_path / "page.png")
    assert faults == []


def complain(page, app):
    """Returns the form that asks for approval."""
    page.goto(f"/dev-ui/?app={app}")
    box = page.get_by_placeholder("Type a message...")
    box.fill(COMPLAINT)
    page.locator("input[type=file]").first.set_input_files(MUG)
    box.press("Enter")
    return page.get_by_role("group", name="Approve tool call")


def said(page, text):
    return page.get_by_role("paragraph").filter(has_text=text)


@pytest.mark.parametrize("app", ["help_desk", "own_desk"])
def test_the_calls_show_and_a_refund_is_approved(page, app):
    form = complain(page, app)
    expect(form).to_contain_text("Allow refund?")
    expect(form).to_contain_text("18")
    for label in ("front_desk → returns", 'find_order("A-1001")'):
        expect(page.get_by_role("button", name=label)).to_have_count(1)
    expect(said(page, THANKS)).to_have_count(1)

    form.get_by_role("button", name="Approve").click()
    expect(said(page, "Refunded $18 for order A-1001.")).to_have_count(1)


def test_a_refund_is_rejected_after_the_page_is_loaded_again(page):
    form = complain(page, "help_desk")
    expect(form).to_be_visible()
    page.reload()
    form.get_by_role("button", name="Reject").click()
    expect(said(page, "I could not refund that.")).to_have_count(1)
