"""A server on loopback that speaks OpenAI's, Anthropic's and Gemini's protocols, as told."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789"


@dataclass
class Refusal:
    status: int
    headers: dict = field(default_factory=dict)
    message: str = "refused"
    code: str = "error"


@dataclass
class Stream:
    tokens: tuple = ()
    call: tuple = ()
    """A tool's name, and its arguments as text."""
    call_id: str = "call_1"
    signature: str = ""
    ending: str = "whole"
    """Or "length"; or, before the last events: "closed" tidily, "dropped", "stalled" or "error"."""
    reason: str = ""
    """The finish reason, in place of the usual one."""
    dropped_thinking: bool = False
    file: tuple = ()
    """The media type and the base64 of a file that Gemini or OpenAI's responses generate."""


def chat_events(stream):
    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {"id": "c", "created": 1, "model": "m", "choices": [choice]}

    body = [chunk({"role": "assistant"}), *(chunk({"content": each}) for each in stream.tokens)]
    if stream.call:
        function = dict(zip(("name", "arguments"), stream.call, strict=True))
        call = {"index": 0, "id": stream.call_id, "type": "function", "function": function}
        body.append(chunk({"tool_calls": [call]}))
    reason = "length" if stream.ending == "length" else "tool_calls" if stream.call else "stop"
    usage = {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9}
    return body, [chunk({}, stream.reason or reason), chunk({}) | {"choices": [], "usage": usage}]


def responses_events(stream):
    response = {"id": "resp_1", "created_at": 1, "model": "m", "output": []}
    body = [{"type": "response.created", "response": response | {"status": "in_progress"}}]

    output = []

    def add(item, *between, **at_the_end):
        index = {"output_index": len(output)}
        output.append(item | at_the_end)
        body.append({"type": "response.output_item.added", "item": item} | index)
        body.extend(each | {"item_id": item["id"]} | index for each in between)
        body.append({"type": "response.output_item.done", "item": output[-1]} | index)

    if stream.signature:
        add(
            {
                "type": "reasoning",
                "id": "rs_1",
                "summary": [],
                "encrypted_content": stream.signature,
            }
        )
    if stream.tokens:
        delta = {"type": "response.output_text.delta", "content_index": 0}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
        whole = {"type": "output_text", "text": "".join(stream.tokens), "annotations": []}
        add(message, *(delta | {"delta": each} for each in stream.tokens), content=[whole])
    if stream.file:
        image = {"type": "image_generation_call", "id": "ig_1", "status": "in_progress"}
        add(image, status="completed", result=stream.file[1], output_format="png")
    if stream.call:
        name, arguments = stream.call
        call = {"type": "function_call", "id": "fc_1", "call_id": stream.call_id, "name": name}
        delta = {"type": "response.function_call_arguments.delta", "delta": arguments}
        add(call | {"arguments": ""}, delta, arguments=arguments)
    status = "incomplete" if stream.ending == "length" else "completed"
    usage = {"input_tokens": 7, "output_tokens": 2, "total_tokens": 9}
    response |= {"status": status, "usage": usage, "output": output}
    if stream.ending == "length":
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    return body, [{"type": f"response.{status}", "response": response}]


def anthropic_events(stream):
    usage = {"input_tokens": 7, "output_tokens": 0}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    body = [{"type": "message_start", "message": message | {"usage": usage}}]

    def add(block, *deltas):
        index = {"index": sum(each["type"] == "content_block_stop" for each in body)}
        body.append({"type": "content_block_start", "content_block": block} | index)
        body.extend({"type": "content_block_delta", "delta": each} | index for each in deltas)
        body.append({"type": "content_block_stop"} | index)

    if stream.signature:
        thought = {"type": "thinking", "thinking": "Hm.", "signature": ""}
        add(thought, {"type": "signature_delta", "signature": stream.signature})
    if stream.tokens:
        add(
            {"type": "text", "text": ""},
            *({"type": "text_delta", "text": t} for t in stream.tokens),
        )
    if stream.call:
        use = {"type": "tool_use", "id": stream.call_id, "name": stream.call[0], "input": {}}
        add(use, {"type": "input_json_delta", "partial_json": stream.call[1]})
    reason = (
        "max_tokens" if stream.ending == "length" else "tool_use" if stream.call else "end_turn"
    )
    if stream.dropped_thinking:
        change = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch", "path": "m.1"}
        body[0]["message"]["input_transformations"] = [change]
    end = {
        "type": "message_delta",
        "delta": {"stop_reason": stream.reason or reason},
        "usage": {"input_tokens": 7, "output_tokens": 2},
    }
    return body, [end, {"type": "message_stop"}]


def gemini_events(stream):
    def chunk(*parts, **fields):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **fields}]}

    body = [chunk({"text": each}) for each in stream.tokens]
    if stream.file:
        body.append(chunk({"inlineData": {"mimeType": stream.file[0], "data": stream.file[1]}}))
    if stream.call:
        call = {"name": stream.call[0], "args": json.loads(stream.call[1])}
        signature = {"thoughtSignature": stream.signature} if stream.signature else {}
        body.append(chunk({"functionCall": call, **signature}))
    reason = stream.reason or ("MAX_TOKENS" if stream.ending == "length" else "STOP")
    usage = {"promptTokenCount": 7, "candidatesTokenCount": 2, "totalTokenCount": 9}
    return body, [chunk(finishReason=reason) | {"usageMetadata": usage}]


_ERROR = {"type": "overloaded_error", "code": "server_error", "message": "Overloaded"}
OVERLOADED = _ERROR | {"type": "error", "error": _ERROR}
UNAVAILABLE = {"error": {"code": 503, "status": "UNAVAILABLE", "message": "Overloaded"}}
EVENTS = {
    "completions": chat_events,
    "responses": responses_events,
    "messages": anthropic_events,
    "streamGenerateContent": gemini_events,
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.count_connection(1)
        try:
            super().handle()
        except ConnectionError:
            pass
        finally:
            self.server.count_connection(-1)

    def do_GET(self):
        self.server.downloads.append(self.path)
        self.send_json("a file")

    def do_POST(self):
        self.server.paths.append(self.path)
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.headers.append(self.headers)
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(self.server.bodies[-1]) if callable(reply) else reply
        {Refusal: self.refuse, Stream: self.stream, dict: self.send_json}[type(reply)](reply)

    def refuse(self, refusal):
        error = {"type": refusal.code, "code": refusal.code, "message": refusal.message}
        if "GenerateContent" in self.path:
            error = {"code": refusal.status, "status": refusal.code, "message": refusal.message}
        self.send_json({"type": "error", "error": error}, refusal.status, refusal.headers)

    def send_json(self, value, status=200, headers=()):
        body = json.dumps(value).encode()
        self.begin(status, "application/json", dict(headers) | {"Content-Length": len(body)})
        self.wfile.write(body)

    def stream(self, stream):
        body, end = EVENTS[re.split("[/:]", self.path.partition("?")[0])[-1]](stream)
        self.begin(200, "text/event-stream", {"Transfer-Encoding": "chunked"})
        error = UNAVAILABLE if "GenerateContent" in self.path else OVERLOADED
        endings = {"whole": end, "length": end, "error": [error]}
        for event in body + endings.get(stream.ending, []):
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = f"{name}data: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if stream.ending == "stalled":
            self.rfile.read(1)  # Until the client hangs up.
        if stream.ending in ("dropped", "stalled"):
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def begin(self, status, kind, headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()


class MockProvider(ThreadingHTTPServer):
    """Gives `replies` in order, and then the last of them again and again.

    A reply may be a function of the request's body. Any GET is counted among `downloads`.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.bodies, self.headers = [], [], []
        self.paths, self.downloads = [], []
        self._open, self._changed = 0, threading.Condition()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def count_connection(self, change):
        with self._changed:
            self._open += change
            self._changed.notify_all()

    def all_connections_close(self):
        with self._changed:
            return self._changed.wait_for(lambda: not self._open, 30)
