"""Refuses and notes any other host, in case a tool's next release has telemetry of a new kind."""

import sys
from pathlib import Path


def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1", "localhost", "::1", None):
        with (Path.home() / "refused_hosts").open("a") as file:
            print(host, file=file)
        raise ConnectionRefusedError(f"These tests stay on loopback, so not {host}.")


sys.addaudithook(refuse_other_hosts)
