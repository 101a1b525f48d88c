"""What the head's HTTP services have in common."""

import ssl
from collections.abc import Mapping

import msgspec
from aiohttp import ClientPayloadError, web
from aiohttp.typedefs import Handler

from controlplane.model.errors import Forbidden, MusterError
from controlplane.system.streams import Pieces


@web.middleware
async def errors_as_text(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except MusterError as error:
        return web.Response(status=error.http_status, text=str(error))
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        return web.Response(status=400, text=f"the request is malformed: {error}")
    except (ConnectionError, ClientPayloadError):
        return web.Response(status=503, text="the connection broke")


def certified_peer(request: web.Request) -> tuple[str, str]:
    """The caller's name and certificate. TLS has checked that the cluster's CA gave them to it."""
    if not (certificate := request.get_extra_info("peercert")):
        raise Forbidden("the connection has no certificate")
    name = dict(field for fields in certificate["subject"] for field in fields)["commonName"]
    return name, ssl.DER_cert_to_PEM_cert(request.get_extra_info("ssl_object").getpeercert(binary_form=True))


async def stream(
    request: web.Request, pieces: Pieces, headers: Mapping[str, str] | None = None
) -> web.StreamResponse:
    """At the reader's pace. A failure breaks the connection, so that no part passes for the whole."""
    response = web.StreamResponse(headers=headers)
    await response.prepare(request)
    try:
        async for piece in pieces:
            await response.write(piece)
    except BaseException:
        if request.transport:
            request.transport.abort()
        raise
    await response.write_eof()
    return response
