"""Printing a chat's messages as they come."""

import os

from harnest._cli.results import shortening_text
from harnest._cli.screen import Screen, lasting, one_line, safe
from harnest.events import ContextShortened, Message, StreamEvent, TaskFinished, TaskRetrying


class Speech:
    """Prints each message once: on a terminal token by token, and otherwise whole."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._streams = os.isatty(1)
        self._open: Message | None = None
        """The first token of the message that is being printed."""
        self._printed = ""
        self._tokens: dict[str, str] = {}
        self._held: list[str] = []
        """Whole messages of other tasks, which must not cut into that one."""
        self._notes: list[str] = []

    def see(self, event: StreamEvent) -> None:
        match event:
            case Message(partial=True):
                self._token(event)
            case Message():
                self._message(event)
            case TaskFinished(node=node) if self._open and self._open.node == node:
                self.close()
            case TaskRetrying(delay=delay, error=error):
                self.close()
                why = one_line(str(error), 200)
                self._screen.note(f"Trying again in {lasting(delay)}: {why}", "yellow")
            case ContextShortened():
                self._notes.append(f"{shortening_text(event)}.")
        # Held back so as not to cut into a line of tokens.
        while self._notes and not self._open:
            self._screen.note(self._notes.pop(0), "yellow")

    def _token(self, token: Message) -> None:
        if not self._streams:
            return
        so_far = self._tokens[token.id] = self._tokens.get(token.id, "") + token.text
        self._open = self._open or token
        if self._open.id == token.id:
            print(safe(so_far[len(self._printed) :]), end="", flush=True)
            self._printed = so_far

    def _message(self, message: Message) -> None:
        self._tokens.pop(message.id, None)
        if self._open and self._open.id != message.id:
            self._held.append(message.text)
            return
        printed, text = self._printed.strip(), message.text.strip()
        if self._open and text.startswith(printed):
            rest = text[len(printed) :]
            print(safe(rest.lstrip() if self._printed[-1:].isspace() else rest), end="")
        else:
            self._held.insert(0, message.text)
        self.close()

    def close(self) -> None:
        """End the line of tokens, if there is one."""
        if self._open:
            self._tokens.pop(self._open.id, None)
            print(flush=True)
        self._open, self._printed = None, ""
        while self._held:
            self._screen.say(self._held.pop(0))
