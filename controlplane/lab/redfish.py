"""A Redfish BMC, with the part of DMTF's ComputerSystem schema that is about power and booting."""

import base64
import secrets
import ssl
import sys
from collections.abc import Mapping
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from controlplane.lab import bmc
from controlplane.lab.chassis import Chassis, VmChassis
from controlplane.lab.layout import VMS

ROOT = "/redfish/v1"
SYSTEMS = f"{ROOT}/Systems"
SYSTEM = f"{SYSTEMS}/1"
RESET = f"{SYSTEM}/Actions/ComputerSystem.Reset"
RESETS = {"On": [True], "ForceOff": [False], "ForceRestart": [False, True]}


def application(chassis: Chassis, user: str, password: str) -> web.Application:
    """As strict as the strictest of real ones: it wants If-Match, and refuses the state that it is in."""
    right = b"Basic " + base64.b64encode(f"{user}:{password}".encode())

    @web.middleware
    async def authenticate(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode()
        if request.path.rstrip("/") != ROOT and not secrets.compare_digest(given, right):
            return _error(401, "NoValidSession", "The user name or the password is wrong.")
        return await handler(request)

    def etag() -> str:
        return f'"{chassis.on:d}{chassis.network_boot:d}"'

    async def root(_: web.Request) -> web.Response:
        links = {"Id": "RootService", "RedfishVersion": "1.6.0", "Systems": {"@odata.id": SYSTEMS}}
        return _resource(ROOT, "ServiceRoot.v1_5_0.ServiceRoot", links)

    async def systems(_: web.Request) -> web.Response:
        members = {"Members": [{"@odata.id": SYSTEM}], "Members@odata.count": 1}
        return _resource(SYSTEMS, "ComputerSystemCollection.ComputerSystemCollection", members)

    async def system(_: web.Request) -> web.Response:
        reset = {"target": RESET, "ResetType@Redfish.AllowableValues": list(RESETS)}
        properties = {
            "Id": "1",
            "PowerState": "On" if chassis.on else "Off",
            "Boot": {
                "BootSourceOverrideEnabled": "Once" if chassis.network_boot else "Disabled",
                "BootSourceOverrideTarget": "Pxe" if chassis.network_boot else "None",
                "BootSourceOverrideTarget@Redfish.AllowableValues": ["None", "Pxe"],
            },
            "Actions": {"#ComputerSystem.Reset": reset},
        }
        response = _resource(SYSTEM, "ComputerSystem.v1_5_0.ComputerSystem", properties)
        response.headers["ETag"] = etag()
        return response

    async def change(request: web.Request) -> web.Response:
        if request.headers.get("If-Match") != etag():
            return _error(412, "PreconditionFailed", "If-Match does not give the current ETag.")
        boot = (await request.json()).get("Boot", {})
        wanted = boot.get("BootSourceOverrideEnabled"), boot.get("BootSourceOverrideTarget", "None")
        if wanted not in (("Once", "Pxe"), ("Disabled", "None")):
            return _error(400, "PropertyValueNotInList", "Only a single boot from Pxe can be set.")
        chassis.network_boot = wanted[0] == "Once"
        return web.Response(status=204)

    async def reset(request: web.Request) -> web.Response:
        if not (states := RESETS.get((await request.json()).get("ResetType"))):
            return _error(400, "ActionParameterNotSupported", f"ResetType is one of {', '.join(RESETS)}.")
        if states[0] == chassis.on:
            return _error(409, "NoOperation", f"The system is {'on' if chassis.on else 'off'} already.")
        for state in states:
            chassis.on = state
        return web.Response(status=204)

    app = web.Application(middlewares=[authenticate])
    app.add_routes([web.get(ROOT, root), web.get(f"{ROOT}/", root), web.get(SYSTEMS, systems)])
    app.add_routes([web.get(SYSTEM, system), web.patch(SYSTEM, change), web.post(RESET, reset)])
    return app


def tls(folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context


def _resource(path: str, kind: str, properties: Mapping[str, object]) -> web.Response:
    about = {"@odata.id": path, "@odata.type": f"#{kind}", "Name": kind.partition(".")[0]}
    return web.json_response({**about, **properties})


def _error(status: int, code: str, message: str) -> web.Response:
    return web.json_response({"error": {"code": f"Base.1.8.{code}", "message": message}}, status=status)


if __name__ == "__main__":
    vm = VMS[sys.argv[1]]
    web.run_app(
        application(VmChassis(vm), bmc.USER, bmc.password(vm)),
        host=str(vm.bmc_address),
        port=bmc.PORTS["redfish"],
        ssl_context=tls(bmc.folder(vm)),
    )
