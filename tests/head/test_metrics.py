"""The metrics, as the real Prometheus finds and reads them."""

import json
import re
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.local_cluster import until

PAGE = (Path(__file__).parents[2] / "docs/metrics.md").read_text()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        return vacant.getsockname()[1]


def get(address, path):
    with build_opener(ProxyHandler({})).open(f"http://{address}{path}", timeout=30) as response:
        return response.read().decode()


def test_the_metrics_are_well_formed_documented_and_say_nothing_of_a_job(new_cluster):
    head = f"127.0.0.1:{(port := free_port())}"
    cluster = new_cluster.start(nodes=1, metrics_port=port)
    client, to = cluster.client, cluster.cwd / "secret"
    client.wait(client.submit("exit $MUSTER_INDEX", array="0-2", to=to).id)
    job = client.submit("sleep 600 # secret", array="1-5", name="secret", to=to).id
    until(lambda: client.show(job).counts["running"] == 2)

    client.expect(["unheard"])
    (target,) = json.loads(get(head, "/targets"))
    nanny = target["targets"][0]
    until(lambda: "muster_node_attempts 2.0" in get(nanny, "/metrics"))
    texts = [get(address, "/metrics") for address in (head, nanny)]
    for text in texts:
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
        assert "secret" not in text
    assert {
        'muster_nodes{state="up"} 1.0',
        'muster_tasks{state="waiting"} 3.0',
        'muster_attempts_total{outcome="failed"} 2.0',
        'muster_attempts_total{outcome="succeeded"} 1.0',
        "muster_slots_busy 2.0",
        "muster_slots_free 0.0",
    } <= set(texts[0].splitlines())
    served = set(re.findall(r"# TYPE (muster_\w+)", "".join(texts)))
    assert served == set(re.findall(r"^\| `(muster_\w+)", PAGE, re.MULTILINE))


def test_prometheus_set_up_as_the_page_says_finds_every_node_and_sees_one_die(new_cluster):
    cluster = new_cluster.start(nodes=2, metrics_port=(port := free_port()))
    settings, rules = re.findall(r"```yaml\n(# /etc/prometheus.*?)```", PAGE, re.DOTALL)
    settings = settings.replace("10.0.0.1:7624", f"127.0.0.1:{port}")
    (cluster.cwd / "prometheus.yml").write_text(f"global: {{scrape_interval: 500ms}}\n{settings}")
    (cluster.cwd / "muster.rules.yml").write_text(rules)
    address = f"127.0.0.1:{free_port()}"

    def instances(query):
        with suppress(OSError):
            found = json.loads(get(address, f"/api/v1/query?{urlencode({'query': query})}"))
            return {series["metric"]["instance"] for series in found["data"]["result"]}

    subprocess.run(["promtool", "check", "config", "prometheus.yml"], cwd=cluster.cwd, check=True)
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *options], cwd=cluster.cwd) as prometheus:
        try:
            until(lambda: instances("muster_node_slots == 2") == {"n1", "n2"})
            until(lambda: instances("muster_nodes_available == 2"))
            cluster.muster("local", "kill", "n2")
            until(lambda: instances("up == 0") == {"n2"})
        finally:
            prometheus.kill()
