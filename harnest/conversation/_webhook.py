"""Sending a webhook's request, and reading the response within its limits."""

import asyncio
import ssl
import zlib
from collections.abc import AsyncGenerator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any

import httpx

from harnest._loading.files import ReadError, parse_json
from harnest._model.context import GraphContext
from harnest._support.secrets import masked
from harnest.agent._redaction import Redactor, redacted_logs
from harnest.conversation._nodes import WebhookNode
from harnest.conversation._queries import QueryError, check_storable, selected
from harnest.conversation._requests import Request, WebhookFailure, request_for, with_arguments
from harnest.errors import ValueTypeError

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


async def call(
    node: WebhookNode, arguments: Mapping[str, Any] | None, context: GraphContext
) -> dict[str, Any]:
    """What came of the request. A failure is a result too, for the conversation to go on from.

    `arguments` is `None` if the user has called it off.
    """
    status = body = error = None
    try:
        if arguments is None:
            raise WebhookFailure("The user called the request off, so it was not sent.")
        if node.mock_response_enabled:
            mock = {} if node.mock_response is None else node.mock_response
            status, body = 200, _narrowed(node, 200, with_arguments(mock, arguments))
        else:
            request = request_for(node, arguments, context)
            async with _exchange(request, node.timeout) as response:
                status = response.status_code
                text = await _read(response, node.max_bytes)
            if response.is_success:
                body = _narrowed(node, status, _parsed(masked(text, request.secrets)))
            else:
                body = _parsed(masked(text, [*request.secrets, *request.url_secrets]))
                redirect = ", a redirect, which is not followed" * response.has_redirect_location
                error = f"The server answered with status {status}{redirect}."
    except (WebhookFailure, QueryError) as failure:
        error = str(failure)
    except TimeoutError:
        error = f"There was no complete response within {node.timeout:g} seconds."
    except (httpx.HTTPError, httpx.InvalidURL) as failure:  # Their text may quote the request.
        error = f"The request failed with {type(failure).__name__}."
    return {"ok": error is None, "status": status, "error": error, "body": body}


@asynccontextmanager
async def _exchange(request: Request, timeout: float) -> AsyncGenerator[httpx.Response, None]:
    with redacted_logs(Redactor([request.url], request.secrets)):
        async with (
            asyncio.timeout(timeout),
            httpx.AsyncClient(verify=_tls(), timeout=None, follow_redirects=False) as client,
            client.stream(
                request.method,
                request.url,
                headers={"accept-encoding": "gzip", **request.headers},
                content=request.content,
            ) as response,
        ):
            yield response


def _narrowed(node: WebhookNode, status: int, body: Any) -> Any:
    """Queries written for Kapso may also begin at the record in which it holds a response."""
    if not node.jmespath_query:
        return body
    content = {"text": body} if isinstance(body, str) else body
    return selected(node.jmespath_query, content, {"status_code": status, "content": content})


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates takes longer than many a request."""
    return httpx.create_ssl_context()


async def _read(response: httpx.Response, limit: int) -> str:
    raw = bytearray()
    async for chunk in response.aiter_raw():  # httpx would inflate a chunk to any size.
        raw += chunk
        if len(raw) > limit:
            break
    content = bytes(raw)
    if 0 < len(content) <= limit:
        content = _inflated(content, response.headers.get("content-encoding", ""), limit + 1)
    if len(content) > limit:
        raise WebhookFailure(f"The response is larger than the limit of {limit:,} bytes.")
    try:
        return content.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        raise WebhookFailure("The response's charset is no encoding of text.") from None


def _inflated(raw: bytes, encoding: str, most: int) -> bytes:
    if (encoding := encoding.strip().lower()) in ("", "identity"):
        return raw
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise WebhookFailure("The response is compressed with something other than gzip.")
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    with suppress(zlib.error):
        content = inflater.decompress(raw, most)
        if len(content) == most or (inflater.eof and not inflater.unused_data):
            return content
    raise WebhookFailure("The response's compressed body is damaged.")


def _parsed(text: str) -> Any:
    try:
        value = parse_json(text, "The response")
        check_storable(value)
    except (ReadError, ValueTypeError):
        return text
    return value
