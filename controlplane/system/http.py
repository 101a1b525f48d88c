"""What the head's two HTTP services have in common."""

from collections.abc import Mapping

import msgspec
from aiohttp import ClientPayloadError, web
from aiohttp.typedefs import Handler

from controlplane.model.errors import MusterError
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
