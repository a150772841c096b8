"""Running the frameworks' own commands and servers, from the environment that holds them."""

import base64
import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TOOLS = Path(os.environ.get("FRAMEWORK_TOOLS", ROOT / ".cache/framework-tools"))

MUG = ROOT / "examples/help_desk/mug.png"
PHOTO = base64.b64encode(MUG.read_bytes()).decode()
COMPLAINT = "The mug of order A-1001 came broken"
THANKS = "Thank you for the photo of your mug."
CALLS = [
    ("transfer_to_agent", {"agent_name": "returns"}),
    ("find_order", {"order": "A-1001"}),
    ("refund", {"order": "A-1001", "amount": 18}),
]
"""What the help desk calls for the complaint and its photo. The last one needs approval."""

OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",  # `adk eval` imports LiteLLM, which fetches prices.
}


class Workspace:
    """A folder with a copy of the help desk, since the tools write beside what they load."""

    def __init__(self, folder):
        self.folder = folder
        self.agents = folder / "agents"
        self.desk = self.agents / "help_desk"
        leftovers = shutil.ignore_patterns(".*", "__pycache__")
        shutil.copytree(ROOT / "examples/help_desk", self.desk, ignore=leftovers)
        shutil.copytree(HERE / "own_desk", self.agents / "own_desk", ignore=leftovers)
        # ADK's only switch for telemetry is in the home folder.
        (folder / ".adk").mkdir()
        (folder / ".adk/config.json").write_text('{"telemetry": false}')
        # Nothing else is inherited, so no key, model or exporter of the developer's is used.
        self._environment = OFFLINE | {
            "HOME": str(folder),
            "PATH": f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.pathsep.join(
                map(str, [ROOT, ROOT / "backends", HERE / "loopback_only"])
            ),
            "NODE_PATH": str(TOOLS / "node_modules"),
        }

    def run(self, *command, cwd=None, typed="", status=0):
        done = subprocess.run(
            command,
            cwd=cwd or self.folder,
            env=self._environment,
            input=typed,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def ask(self, *command, **request):
        """Calls a client that reads and writes JSON."""
        return json.loads(self.run(*command, typed=json.dumps(request)))

    def init(self, name):
        self.run("harnest", "init", name, cwd=self.agents)
        return self.agents / name

    @contextmanager
    def serve(self, *command, port, ready, cwd=None):
        """Gives the server's URL, once the path `ready` answers."""
        url, log = f"http://127.0.0.1:{port}", self.folder / f"{port}.log"
        with log.open("w") as output:
            server = subprocess.Popen(
                [*command, "--host", "127.0.0.1", "--port", str(port)],
                cwd=cwd or self.folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            with http_client(url) as client:
                while not _answers(client, ready):
                    assert server.poll() is None, log.read_text()
                    time.sleep(0.1)
            yield url
        finally:
            server.kill()
            server.wait()


def http_client(url):
    return httpx.Client(base_url=url, trust_env=False, timeout=60)


def _answers(client, path):
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False
