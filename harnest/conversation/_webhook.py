"""Sending a webhook's request, and reading the response within its limits."""

import asyncio
import ssl
import zlib
from contextlib import suppress
from functools import cache
from typing import Any

import httpx

from harnest._loading.files import ReadError, parse_json
from harnest._model.context import GraphContext
from harnest._values import encode
from harnest.agent._redaction import Redactor, masked, redacted_logs, secrets_in
from harnest.conversation._nodes import WebhookNode
from harnest.conversation._requests import WebhookFailure, request_for
from harnest.errors import ValueTypeError

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


async def call(node: WebhookNode, context: GraphContext) -> dict[str, Any]:
    """What came of the request. A failure is a result too, for the conversation to go on from."""
    status = body = error = None
    try:
        request = request_for(node, context)
        with redacted_logs(Redactor([request.url], request.secrets)):
            async with (
                asyncio.timeout(node.timeout),
                httpx.AsyncClient(verify=_tls(), timeout=None, follow_redirects=False) as client,
                client.stream(
                    request.method,
                    request.url,
                    headers={"accept-encoding": "gzip", **request.headers},
                    content=request.content,
                ) as response,
            ):
                status = response.status_code
                text = await _read(response, node.max_bytes)
        in_url = () if response.is_success else secrets_in(node.url)
        body = _parsed(masked(text, [*request.secrets, *in_url]))
        if not response.is_success:
            redirect = ", a redirect, which is not followed" * response.has_redirect_location
            error = f"The server answered with status {status}{redirect}."
    except WebhookFailure as failure:
        error = str(failure)
    except TimeoutError:
        error = f"There was no complete response within {node.timeout:g} seconds."
    except (httpx.HTTPError, httpx.InvalidURL) as failure:  # Their text may quote the request.
        error = f"The request failed with {type(failure).__name__}."
    return {"ok": error is None, "status": status, "error": error, "body": body}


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
        encode([[[[value]]]])  # It must still be storable inside the records that will hold it.
    except (ReadError, ValueTypeError):
        return text
    return value
