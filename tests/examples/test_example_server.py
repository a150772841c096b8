"""The approval example under uvicorn, on loopback."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from common import until

ROOT = Path(__file__).parents[2]
YES = {"answer": "yes"}

# The example as it stands, with a bank that notes each transfer, and is slow while told to be.
APP = """
import time
from pathlib import Path

from examples.approval_server import agent
from examples.approval_server.server import app

def transfer(amount, idempotency_key):
    with open("transfers", "a") as file:
        print(amount, idempotency_key, file=file)
    while Path("slow").exists():
        time.sleep(0.01)

agent.transfer = transfer
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "with_bank.py").write_text(APP)
    (tmp_path / "transfers").touch()
    return tmp_path


def environment(**more):
    usual = {name: value for name, value in os.environ.items() if not name.startswith("HARNEST_")}
    return usual | {"PYTHONPATH": str(ROOT), **more}


@contextmanager
def serving(folder, backend="native"):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}/claims", listener.fileno()
        process = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "with_bank:app", "--fd", str(descriptor)],
            cwd=folder,
            env=environment(CLAIMS_BACKEND=backend),
            pass_fds=[descriptor],
        )
    with process, httpx.Client(base_url=url, trust_env=False, timeout=100) as client:
        try:
            yield client, process
        finally:
            process.kill()


def submit(client, claim, text):
    """The path that answers the claim's question."""
    response = client.put(claim, json={"text": text})
    assert (response.status_code, response.json()["status"]) == (201, "paused")
    (question,) = response.json()["questions"]
    return f"{claim}/questions/{question['id']}"


def test_each_mistake_gets_its_status_and_changes_nothing(folder):
    with serving(folder) as (client, process):
        question = submit(client, "c1", "Train to Leeds, 180")
        waiting = client.get("c1").json()
        assert waiting["questions"][0]["prompt"] == "Pay 180 for Train to Leeds?"

        for response, status, words in [
            (client.get("nobody"), 404, "no such claim"),
            (client.post("nobody/questions/q", json=YES), 404, "no such claim"),
            (client.put("c1", json={"text": "Taxi, 9"}), 409, "already"),
            (client.put("two%0Alines", json={"text": "Taxi, 9"}), 422, "pattern"),
            (client.post("c1/questions/other", json=YES), 409, "no open pause 'other'"),
            (client.post(question, json={"answer": "maybe"}), 422, "not one of 'yes', 'no'"),
            (client.post(question, json={"answer": {"no": {}}}), 422, "reason: Field required"),
            (client.post(question, json={}), 422, "Field required"),
        ]:
            assert (response.status_code, words in response.text) == (status, True), response.text
        assert client.get("c1").json() == waiting

        assert client.post(question, json=YES).json()["output"] == "Paid 180."
        assert client.post(question, json=YES).status_code == 409
        assert len((folder / "transfers").read_text().splitlines()) == 1

        submit(client, "c2", "Hotel, 300")
        process.terminate()
        process.wait()

    # The command line can answer what the server asked.
    command = [sys.executable, "-m", "harnest", "runs", "resume", "--answer", "yes", "-q"]
    command += ["--store", "sqlite:///claims.db", "--target", ROOT / "examples/approval_server"]
    assert subprocess.check_output(command, cwd=folder, env=environment()) == b"Paid 300.\n"


def test_a_killed_server_loses_neither_a_question_nor_an_answer(folder):
    transfers = folder / "transfers"
    (folder / "slow").touch()
    with ThreadPoolExecutor() as pool, serving(folder) as (client, process):
        unanswered = submit(client, "waits", "Hotel, 300")
        answered = submit(client, "pays", "Train, 180")
        paying = pool.submit(client.post, answered, json=YES)
        until(lambda: transfers.read_text() or paying.done())

        busy = client.post(answered, json=YES)
        assert (busy.status_code, busy.json()["detail"]) == (409, "The claim is being worked on.")
        process.kill()
        assert isinstance(paying.exception(), httpx.TransportError)

    (folder / "slow").unlink()
    with serving(folder, "langgraph") as (client, _):
        until(lambda: client.get("pays").json()["status"] != "running")
        assert client.get("pays").json()["output"] == "Paid 180."
        refusal = {"answer": {"no": {"reason": "No receipt."}}}
        assert client.post(unanswered, json=refusal).json()["output"] == "Refused: No receipt."

    first, again = transfers.read_text().splitlines()
    assert first == again  # One idempotency key, so one payment.
