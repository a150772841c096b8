"""From HTTP to the calls: a GET's query, or a POST's JSON object, holds a call's arguments."""

import inspect
import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from pydantic import ValidationError, validate_call
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from harnest import errors
from harnest._loading.files import decode, parse_json
from harnest.document import FileChangedError
from harnest.studio._errors import FileTakenError, NotFoundError, StudioError, TooLargeError
from harnest.studio._replies import error_response, failure, refusal, response

Calls: TypeAlias = Mapping[str, Callable[..., Any]]
"""By method and name, such as `GET run/steps`."""

MAX_REQUEST_BYTES = 8 * 2**20

_log = logging.getLogger("harnest.studio")

_STATUSES: Mapping[type[errors.HarnestError], int] = {
    NotFoundError: 404,
    errors.RunNotFoundError: 404,
    FileChangedError: 409,
    FileTakenError: 409,
    errors.RunBusyError: 409,
    TooLargeError: 413,
    errors.StoreError: 500,
}


def api_of(calls: Calls) -> ASGIApp:
    checked = {key: validate_call(call) for key, call in calls.items()}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        name = scope["path"].removeprefix("/api/")
        if call := checked.get(f"{request.method} {name}"):
            reply = await _reporting(request, name, call)
        else:
            reply = refusal(404, "NotFoundError", "Studio has no such call.")
        await reply(scope, receive, send)

    return app


async def _reporting(request: Request, name: str, call: Callable[..., Any]) -> Response:
    try:
        return await _answer(request, name, call)
    except errors.HarnestError as error:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 400)
        return error_response(status, failure(error))
    except ValidationError as error:
        reasons = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        return refusal(400, "StudioError", f"The request is malformed: {'; '.join(reasons)}.")
    except ClientDisconnect:
        return refusal(400, "StudioError", "The request was cut short.")
    except Exception as error:
        _log.exception("Studio could not answer %s.", name)
        return refusal(500, type(error).__name__, f"Studio failed: {error}")


async def _answer(request: Request, name: str, call: Callable[..., Any]) -> Response:
    query = dict(request.query_params)
    whole = query.pop("whole", None)
    arguments = query
    if request.method == "POST":
        arguments = await run_in_threadpool(_arguments, await _body(request))
    if inspect.iscoroutinefunction(call):
        reply = await call(**arguments)
    else:
        reply = await run_in_threadpool(partial(call, **arguments))
    if isinstance(reply, Response):
        return reply
    return await run_in_threadpool(response, reply, name, query, whole)


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise TooLargeError(f"The request is larger than {MAX_REQUEST_BYTES // 2**20} MiB.")
    return bytes(body)


def _arguments(body: bytes) -> dict[str, Any]:
    arguments = parse_json(decode(body, "The request"), "The request")
    if not isinstance(arguments, dict):
        raise StudioError("The request must be a JSON object.")
    return arguments
