"""`harnest chat`.

A chat is a session. Each line answers the open pause of its latest run, or else starts a new run.
Everything is in the store by the time the next line is read, so leaving at any point loses nothing.
"""

import re
import shlex
import sys
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from harnest._cli import asking, options
from harnest._cli.arguments import read_state, typed_answer
from harnest._cli.attaching import read_attachment, read_attachments
from harnest._cli.driving import runner_for
from harnest._cli.exits import Code, UsageError, command, leave, show_error
from harnest._cli.results import pauses_of, reply_of, result_document, shown
from harnest._cli.screen import Screen
from harnest._cli.speech import Speech
from harnest._cli.storing import open_runs, program, unusual_options
from harnest._core.result import OpenPause, Result
from harnest._loading.files import ReadError
from harnest._model.attachments import Attachment
from harnest._runtime.runner import Runner
from harnest._storage.log import check_id
from harnest._storage.sessions import read_session
from harnest._support.ids import new_run_id
from harnest._tooling.targets import load_target
from harnest.errors import GraphChangedError, HarnestError, ResumeError, SchemaError
from harnest.events import RunFinished, StreamEvent

Events = Generator[StreamEvent, None, None]

_ATTACH = "/attach"
_ATTACHING = re.compile(rf"{_ATTACH}(?:\s+(?P<file>.+))?")


def chat(
    target: options.TargetArgument,
    session: Annotated[
        str | None,
        Option("--session", metavar="ID", help="Pick up the chat of this id, or start it."),
    ] = None,
    attach: options.Attach = None,
    state: options.State = None,
    backend: options.Backend = options.DEFAULT_BACKEND,
    store: options.Store = options.DEFAULT_STORE,
) -> None:
    """Talk with a conversation, or any graph: one message a line."""
    with command() as screen:
        session = new_run_id() if session is None else session
        check_id(session, "session id")
        files, loaded = read_attachments(attach), load_target(target)
        runner = runner_for(screen, loaded, backend, open_runs(store))
        talk = _Chat(screen, runner, loaded.graph.name, session, read_state(state), files)
        try:
            code = talk.carry_on()
        finally:
            if talk.is_stored():
                words = "chat", target, "--session", session, *unusual_options(store, backend)
                way_back = shlex.join([*program(), *words])
                screen.note(f"To pick this chat up again:\n  {way_back}", "dim")
        leave(code)


@dataclass
class _Chat:
    screen: Screen
    runner: Runner
    name: str
    """The name of the graph that the user chats with."""
    session: str
    state: dict[str, Any] | None
    """The initial state of the next run that starts."""
    files: list[Attachment]
    """What goes with the next message."""
    last_line: str | None = None

    def carry_on(self) -> Code:
        result = self._pick_up()
        if self.screen.can_ask:
            self.screen.note(f"Chatting with {self.name}. Ctrl-D leaves.", "dim")
            self.screen.note(f"To send a file with your next message: {_ATTACH} FILE", "dim")
        while True:
            pause = pauses_of(result)[0] if result and result.status == "paused" else None
            if pause and not _is_cue(pause):
                self.screen.note(asking.prompt(self.screen, pause), "bold")
            if (line := self._read_message()) is None:
                return Code.FAILED if result and result.error else Code.COMPLETED
            self.last_line = line
            try:
                result = self._drive(self._events_for(line, result, pause))
            except GraphChangedError:
                raise
            except (ResumeError, ReadError, SchemaError) as error:
                if not self.screen.can_ask:  # The lines that follow were not written for this.
                    raise
                self.screen.note(str(error), "red")
                result = self._latest()  # Someone else may have answered.
                continue
            self.files = []
            if result.error and not self.screen.can_ask:
                return Code.FAILED

    def is_stored(self) -> bool:
        with suppress(HarnestError):
            return self._latest() is not None
        return False

    def _latest(self) -> Result | None:
        session = read_session(self.runner.runs.store, self.session)
        if not (latest := session.latest or session.base):
            return None
        if latest.graph != self.name:
            raise UsageError(
                f"Session {self.session!r} is a chat with {latest.graph!r}, not with "
                f"{self.name!r}. Choose another --session."
            )
        return self.runner.get(latest.run_id)

    def _pick_up(self) -> Result | None:
        if not (result := self._latest()):
            return None
        if result.status in ("queued", "running", "failed"):
            self.screen.note("Going on with the turn that was left unfinished.", "dim")
            return self._drive(self.runner.stream_resume(result.run_id))
        if result.status == "paused" and self.state is not None:
            raise UsageError(
                f"--state is for a new run, and session {self.session!r} has one open."
            )
        if result.messages:
            self.screen.note(f"Last said: {result.messages[-1]}", "dim")
        return result

    def _events_for(self, line: str, result: Result | None, pause: OpenPause | None) -> Events:
        if result and pause:
            answers = {pause.id: typed_answer(line, pause)}
            return self.runner.stream_resume(result.run_id, answers, attachments=self.files)
        return self.runner.stream(
            line, state=self.state, session_id=self.session, attachments=self.files
        )

    def _drive(self, events: Events) -> Result:
        """Show a turn. If it fails, a person may retry it, with nothing lost."""
        while (result := self._show(events)).error:
            show_error(self.screen, result.error)
            if not self._wants_retry():
                break
            events = self.runner.stream_resume(result.run_id)
        return result

    def _show(self, events: Events) -> Result:
        with closing(events), closing(Speech(self.screen)) as speech:
            for event in events:
                self.state = None
                speech.see(event)
        assert isinstance(event, RunFinished)
        result = event.result
        if result.status == "completed":
            self._conclude(result)
        elif result.status == "cancelled":
            self.screen.note(f"Run {result.run_id} was cancelled.", "yellow")
        return result

    def _conclude(self, result: Result) -> None:
        from harnest.conversation import Ending

        if isinstance(output := result.output, Ending):
            if output.open_until is None:
                how = "is with a person" if output.handed_off else "has ended"
                self.screen.note(f"The conversation {how}.", "dim")
            return
        text, said = shown(result_document(result)["output"]), result.new_messages
        if reply := reply_of(self.screen, result):
            text = reply[0]
        # A node that only speaks passes its input on (N3), which is no news to who typed it.
        if not said or not (output is None or text in (*said, self.last_line)):
            self.screen.say(text)

    def _wants_retry(self) -> bool:
        while self.screen.can_ask:
            self.screen.note("Try again? Answer yes, or no to abandon this run.", "bold")
            if (line := asking.typed_line(self.screen)) is None:
                leave(Code.FAILED)
            if (answer := line.strip().casefold()) in ("y", "yes", "n", "no"):
                return answer.startswith("y")
        return False

    def _read_message(self) -> str | None:
        """The next line that is a message. The lines before it may attach files."""
        while (line := self._read_line()) and (asked := _ATTACHING.fullmatch(line.strip())):
            try:
                if not asked["file"]:
                    raise ReadError(f"Name the file, as in: {_ATTACH} photo.png")
                # A terminal quotes the path of a file that is dropped on it.
                self.files.append(file := read_attachment(asked["file"].strip("'\"")))
            except ReadError as error:
                if not self.screen.can_ask:
                    raise
                self.screen.note(str(error), "red")
            else:
                self.screen.note(f"{file!r} goes with your next message.", "dim")
        if line is None and self.files:
            self.screen.note(
                "No message followed, so nothing that you attached was sent.", "yellow"
            )
        return line

    def _read_line(self) -> str | None:
        if self.screen.can_ask:
            return asking.typed_line(self.screen)
        for raw in sys.stdin.buffer:
            try:
                if (line := raw.decode("utf-8-sig").rstrip("\r\n")).strip():
                    return line
            except UnicodeDecodeError:
                raise ReadError("Standard input is not UTF-8 text. Send it as UTF-8.") from None
        return None


def _is_cue(pause: OpenPause) -> bool:
    """Whether a conversation waits for the next message, which needs no asking for."""
    from harnest.conversation._records import CUE

    return bool(pause.prompt == CUE)
