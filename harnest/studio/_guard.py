"""What stands between the network and Studio, which can run code and write files.

Any web page that the user visits can send requests to loopback, and can point its own name there.
So every request must name a loopback host and no other origin, and every one but those for the
page's own files, which hold nothing of the user's, must bring the token.
"""

import re
from hmac import compare_digest

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harnest.studio._replies import refusal

# With any port, so that a forwarded one works.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guarded(*, api: ASGIApp, page: ASGIApp, token: str) -> ASGIApp:
    expected = f"Bearer {token}".encode()

    def choose(scope: Scope) -> ASGIApp | Response:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return refusal(403, "Forbidden", "Studio answers only at 127.0.0.1 and localhost.")
        if headers.get("origin") not in (None, f"http://{host}"):
            return refusal(403, "Forbidden", "Studio answers only its own page.")
        if not scope["path"].startswith("/api/"):
            return page
        if not compare_digest(headers.get("authorization", "").encode(), expected):
            advice = "Open the URL that harnest studio printed. It has a new token at each start."
            return refusal(401, "Unauthorized", advice)
        return api

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await choose(scope)(scope, receive, send_with_headers)

    return app
