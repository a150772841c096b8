"""What the tests of the PostgreSQL store share."""

import socket
import threading
from contextlib import suppress

from harnest.stores import RunInfo


def header(run_id="r", session_id=None, **fields):
    first = RunInfo(run_id, "graph", session_id, None, 1.5, 1, "running", 1, 1.5, 0, 0, 0, 0)
    return first._replace(**fields)


class Relay:
    """The network between a store and the tests' own server, with the faults that networks have."""

    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        self._sockets = [self._listener]
        self._era = 0
        self._is_cut = False
        self._fatal_request = None
        self.lost_answers = 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def url(self, direct):
        return direct.replace(f":{self._server_port}/", f":{self._port}/") + "?sslmode=disable"

    def cut(self):
        """Nothing more passes, not even the news that a connection has closed."""
        self._is_cut = True
        self._era += 1

    def mend(self):
        """New connections work. The old ones stay dead, and neither end is told."""
        self._is_cut = False
        self._era += 1

    def lose_answer_to(self, text, meanwhile=lambda: None):
        """The server commits the next request with `text` in it, but the client is cut off."""
        self._fatal_request = text.encode(), meanwhile

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.append(client)
                if not self._is_cut:
                    server = socket.create_connection(("127.0.0.1", self._server_port))
                    self._sockets.append(server)
                    doom = []
                    for ends in ((client, server, True), (server, client, False)):
                        ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        arguments = (*ends, doom, self._era)
                        threading.Thread(target=self._pass, args=arguments, daemon=True).start()

    def _pass(self, source, target, is_request, doom, era):
        with suppress(OSError):
            while (data := source.recv(65536)) and era == self._era:
                if is_request and self._fatal_request and self._fatal_request[0] in data:
                    doom.append(self._fatal_request[1])
                    self._fatal_request = None
                elif doom and not is_request:  # The server answers only once it has committed.
                    doom[0]()
                    self.lost_answers += 1
                    break
                target.sendall(data)
        if era == self._era:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)
