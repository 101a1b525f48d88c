"""Promise 6: a node needs the cluster's certificate, and speaks only for itself."""

import asyncio
import json
import ssl
import subprocess

import aiohttp
import pytest

from controlplane.model.identity import AUTHORITY, CERTIFICATE, HEAD_NAME, KEY
from controlplane.system import ca
from tests.local_cluster import until


def settings(cluster, daemon):
    return json.loads((cluster.folder / f"settings/{daemon}.json").read_text())


def put(cluster, identity, path):
    """The status of a PUT to this test cluster's head, with that identity or with none."""
    tls = ssl.create_default_context(cafile=cluster.folder / "ca" / AUTHORITY)
    if identity:
        tls.load_cert_chain(identity / CERTIFICATE, identity / KEY)
    url = f"https://127.0.0.1:{settings(cluster, 'head')['port']}{path}"

    async def request():
        async with aiohttp.ClientSession() as session:
            return (await session.put(url, data=b"forged", ssl=tls, server_hostname=HEAD_NAME)).status

    return asyncio.run(request())


def test_each_node_has_its_own_key(cluster):
    keys = [(cluster.folder / "identity" / name / KEY).read_text() for name in ("head", "n1", "n2")]
    assert len(set(keys)) == 3


@pytest.mark.parametrize("who", ["no certificate", "another cluster's node", "the head's own certificate"])
def test_the_head_hears_only_the_clusters_nodes(cluster, who):
    ca.ensure_identity(cluster.cwd / "other-ca", cluster.cwd / "n1", "n1")
    identity = {
        "another cluster's node": cluster.cwd / "n1",
        "the head's own certificate": cluster.folder / "identity/head",
    }
    with pytest.raises(aiohttp.ClientError):
        put(cluster, identity.get(who), "/attempts/x/results")


def test_a_node_cannot_publish_for_another(cluster):
    job = cluster.submit("--require", "name=n1", "--", "sleep", 1000)
    (attempt,) = until(lambda: list((cluster.state("n1") / "attempts").glob(f"{job}.*")))
    for what in ("results", "checkpoint", "logs/stdout?offset=0"):
        assert put(cluster, cluster.folder / "identity/n2", f"/attempts/{attempt.name}/{what}") == 403
    assert cluster.client.log(job) == ""
    assert (
        put(cluster, cluster.folder / "identity/n1", f"/attempts/{attempt.name}/logs/stdout?offset=0") == 200
    )


def test_a_second_machine_with_a_copied_identity_does_not_displace_the_first(cluster):
    job = cluster.submit("--require", "name=n1", "--", "sleep", 1000)
    (config := cluster.cwd / "clone.json").write_text(
        json.dumps(settings(cluster, "n1") | {"state": str(cluster.cwd / "clone")})
    )
    with subprocess.Popen(
        cluster.command("nanny", "--config", config), stderr=subprocess.PIPE, text=True
    ) as clone:
        complaint = next(line for line in clone.stderr if "No link" in line or "Connected" in line)
        clone.terminate()
    assert "another machine is connected as n1" in complaint
    assert cluster.outcomes(job) == [None]


def test_an_upload_that_comes_before_a_lost_nodes_hello_is_put_off_and_not_refused(new_cluster):
    cluster = new_cluster.start(nodes=1, heartbeat="0.25s", lease="1s")
    job = cluster.submit("--", "sleep", 1000)
    (attempt,) = until(lambda: list((cluster.state("n1") / "attempts").iterdir()))
    cluster.signal("n1")
    until(lambda: cluster.outcomes(job) == ["lost"])
    assert put(cluster, cluster.folder / "identity/n1", f"/attempts/{attempt.name}/results") == 503
