"""The image, the manifests, the compose file and the manual's commands, on real programs: `make test-deploy`."""

import asyncio
import json
import shutil
import subprocess
import time
from contextlib import suppress
from itertools import count

import aiohttp
import pytest
import redis
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cloudcoil.models.keda.v1alpha1 import ScaledObject
from cloudcoil.models.prometheus_operator.v1 import PodMonitor, PrometheusRule

from tests.deploy import compose, manual
from tests.deploy.cluster import Node, render, selects
from tests.deploy.image import Image
from tests.deploy.installation import LEASE_SECONDS, Starter, ask_gateway, kustomization
from tests.deploy.programs import BIN
from tests.monitoring.prometheus import Prometheus
from tests.support.fleet import first, until
from tests.support.processes import ROOT, Processes
from tests.support.servers import Cluster, require
from turnfleet import Client, NotFound, Settings
from turnfleet.testing import Call, Reply, ScriptedAPI
from turnfleet_broker.keys import conversation_key, partition_of

pytestmark = pytest.mark.timeout(400)  # the first test to need the image builds it

OVERLAYS = sorted(each.name for each in (ROOT / "k8s/overlays").iterdir())
COMPONENTS = sorted(each.name for each in (ROOT / "k8s/components").iterdir())
CUSTOM = {model.__name__: model for model in (ScaledObject, PodMonitor, PrometheusRule)}
ROLES = ["coordinator", "tools", "gateway", "jobs"]
COMPOSE_SECRETS = ["REDIS_PASSWORD", "GRAFANA_PASSWORD", "TURNFLEET_API_KEYS", "ANTHROPIC_API_KEY"]
HAND_OVER_SECONDS = 20


def obey(request):
    """A prompt is a list of calls, to be made one by one. The answer is what the last one gave."""
    calls = json.loads(request.prompt)
    return Reply(Call(*calls[request.step])) if request.step < len(calls) else request.results[0].text


def calls(*each):
    return json.dumps(each)


def of_kind(kind, objects):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}


def container_of(deployment):
    return deployment["spec"]["template"]["spec"]["containers"][0]


def setting(deployment, name):
    return next(int(each["value"]) for each in container_of(deployment)["env"] if each["name"] == name)


@pytest.fixture
async def api():
    async with ScriptedAPI(obey, api_key="the-models-key") as api:
        yield api


@pytest.fixture
def everything(clone):
    return render(kustomization(clone, "production", COMPONENTS))


@pytest.fixture
async def starter(clone, control_plane, network, image, api):
    starter = Starter(clone, control_plane, network, image, api)
    try:
        await starter.deploy()
        yield starter
    finally:
        # With their pods, or the next test could be given one that has this one's settings.
        control_plane.kubectl("-n", "turnfleet", "delete", "secrets,deployments", "--all", "--cascade=foreground")


# The manifests


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_kubernetes_accepts_an_overlay_alone_and_with_every_component(overlay, control_plane, clone):
    control_plane.kubectl("apply", "-f", clone / "k8s/base/namespace.yaml")
    control_plane.kubectl("apply", "--dry-run=server", "-k", clone / "k8s/overlays" / overlay)

    objects = render(kustomization(clone, overlay, COMPONENTS))
    built_in = [each for each in objects if each["kind"] not in CUSTOM]
    control_plane.kubectl("apply", "--dry-run=server", "-f-", input=yaml.safe_dump_all(built_in))
    for kind, model in CUSTOM.items():
        assert [model.model_validate(each, extra="forbid") for each in of_kind(kind, objects).values()]


def test_the_namespace_refuses_a_pod_that_is_not_restricted(control_plane, clone, everything):
    control_plane.kubectl("apply", "-f", clone / "k8s/base/namespace.yaml")
    deployment = of_kind("Deployment", everything)["coordinator"]
    del container_of(deployment)["securityContext"]["capabilities"]

    refused = control_plane.attempt("apply", "--dry-run=server", "-f-", input=json.dumps(deployment))
    assert refused.returncode and 'violate PodSecurity "restricted' in refused.stderr


def test_the_example_builds_as_it_is_and_ships_no_secret():
    objects = render(ROOT / "k8s/example")
    assert {container_of(each)["image"] for each in of_kind("Deployment", objects).values()} == {
        "registry.example.com/shop:1"
    }
    assert of_kind("Secret", objects) == {}


def test_each_deployment_has_a_budget_a_scrape_and_time_to_drain(everything):
    budgets, [monitor] = of_kind("PodDisruptionBudget", everything), of_kind("PodMonitor", everything).values()
    for name, deployment in of_kind("Deployment", everything).items():
        pod, container = deployment["spec"]["template"], container_of(deployment)
        assert [each for each in budgets if selects(budgets[each]["spec"]["selector"], pod)] == [name]
        assert selects(monitor["spec"]["selector"], pod)
        sleep = container["lifecycle"]["preStop"]["sleep"]["seconds"] if "lifecycle" in container else 0
        drain = setting(deployment, "TURNFLEET_DRAIN_SECONDS")
        assert pod["spec"]["terminationGracePeriodSeconds"] == sleep + drain + HAND_OVER_SECONDS


def test_each_worker_has_a_scaler_that_fits_its_slots_and_follows_the_namespace(clone):
    objects = render(kustomization(clone, "production", COMPONENTS, namespace="shop"))
    deployments, scalers = of_kind("Deployment", objects), of_kind("ScaledObject", objects)

    assert scalers.keys() == deployments.keys() - {"gateway", "jobs"}
    for scaler in scalers.values():
        deployment = deployments[scaler["spec"]["scaleTargetRef"]["name"]]
        [trigger] = (each["metadata"] for each in scaler["spec"]["triggers"])  # the model leaves its keys unchecked
        assert trigger.keys() == {"serverAddress", "query", "threshold", "ignoreNullValues"}
        assert int(trigger["threshold"]) * 10 == setting(deployment, "TURNFLEET_CONCURRENCY") * 7
        assert 'namespace="shop"' in trigger["query"]
        assert scaler["spec"]["minReplicaCount"] > 0 and "replicas" not in deployment["spec"]


def test_each_network_policy_picks_the_pods_that_it_is_meant_for(clone):
    objects = render(kustomization(clone, "starter", COMPONENTS))
    kinds = "Deployment", "StatefulSet"
    pods = {name: each["spec"]["template"] for kind in kinds for name, each in of_kind(kind, objects).items()}
    roles = pods.keys() - {"redis"}

    assert {
        name: {workload for workload, pod in pods.items() if selects(policy["spec"]["podSelector"], pod)}
        for name, policy in of_kind("NetworkPolicy", objects).items()
    } == {
        "only-dns": pods.keys(),
        "to-redis": roles,
        "redis-from-roles": {"redis"},
        "to-public-https": roles - {"gateway"},
        "from-callers": {"gateway"},
        "from-prometheus": roles,
    }


def test_a_copied_folder_serves_another_pool(clone):
    pool = shutil.copytree(clone / "k8s/base/tools", clone / "k8s/base/search") / "kustomization.yaml"
    pool.write_text(pool.read_text().replace("default", "search"))
    mine = kustomization(clone, "production") / "kustomization.yaml"
    mine.write_text(mine.read_text().replace("resources:\n", "resources:\n- ../base/search\n"))

    deployments = of_kind("Deployment", render(mine.parent))
    assert json.dumps(deployments["tools-search"]).replace("search", "default") == json.dumps(
        deployments["tools-default"]
    )


# The image and the pods


def test_the_image_has_what_the_sandbox_needs_and_arq_apart(image):
    assert {"bubblewrap", "ripgrep", image.entrypoint[0]} <= {*image.packages}
    assert int(image.user.partition(":")[0]) > 0
    [main], [jobs] = (image.path(f"/opt/{name}").glob("lib/*/*/redis-*") for name in ("turnfleet", "jobs"))
    assert (main.name[:7], jobs.name[:7]) == ("redis-8", "redis-5")


async def test_the_starters_pods_serve_a_turn_and_outlive_their_redis(starter, network):
    pods, gateway = starter.node.pods, network.address("gateway")
    assert pods.keys() == {"redis", "coordinator", "tools-default", "tools-workspace", "gateway", "jobs"}
    for secret, holder in (("the-models-key", "coordinator"), (starter.key, "gateway")):
        assert [name for name, pod in pods.items() if secret in str(pod.container.spec.env)] == [holder]
    with pytest.raises(redis.AuthenticationError), redis.Redis(network.address("redis")) as stranger:
        stranger.ping()
    with redis.Redis.from_url(starter.redis_url) as server:
        durable = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
        assert server.config_get(*durable) == durable

    work = calls(("pay", {"invoice": "1"}), ("bash", {"command": "id -u | tee me"}))
    assert "10001" in (await ask_gateway(gateway, starter.key, "clerk", work))["text"]

    pods.pop("redis").container.kill()
    for pod in starter.node.roles:
        await pod.container.until(pod.probe("readiness"), passes=False)
    # Time is the subject here: every verdict on a worker's health is reached within three leases.
    outage_ends = time.monotonic() + 3 * LEASE_SECONDS
    while time.monotonic() < outage_ends:
        assert all([await pod.container.passes(pod.probe("liveness")) for pod in starter.node.roles])
        await asyncio.sleep(0.25)
    await starter.node.sync()
    assert "10001" in (await ask_gateway(gateway, starter.key, "clerk", calls(("read", {"path": "me"}))))["text"]

    await asyncio.gather(*(pod.stop() for pod in starter.node.roles))
    await pods["redis"].stop()


async def test_productions_pods_run_on_a_cluster(clone, control_plane, network, image, api, real_redis, tmp_path):
    key, delivered = "k" * 32, []

    async def receive(request):
        delivered.append(await request.text())
        return web.Response()

    secrets = {
        "model": [f"api-key={api.api_key}"],
        "gateway": [f"api-keys={key}=shop"],
        "jobs": [f"TURNFLEET_JOBS_REDIS_URL={real_redis.url}", f"CRM_SECRET=whsec_{'A' * 32}"],
    }
    async with RawTestServer(receive) as crm:
        with Cluster(tmp_path) as cluster:
            settings = {"ANTHROPIC_BASE_URL": api.url, "CRM_URL": crm.make_url("/")}
            control_plane.kubectl("apply", "-k", kustomization(clone, "production", namespace="shop", **settings))
            for name, entries in (secrets | {"redis": [f"url={cluster.url}"]}).items():
                literals = (f"--from-literal={entry}" for entry in entries)
                control_plane.kubectl("-n", "shop", "create", "secret", "generic", f"turnfleet-{name}", *literals)
            await Node(control_plane, "shop", network, image).sync()

            result = await ask_gateway(network.address("gateway"), key, "clerk", calls(("pay", {"invoice": "1"})))
            assert result["text"] == "paid"
            await until(lambda: any("paid" in each for each in delivered), timeout=60)


# Compose


@pytest.mark.parametrize("missing", COMPOSE_SECRETS)
def test_compose_has_no_default_for_a_secret(missing, clone):
    with pytest.raises(AssertionError, match=f"{missing} is missing"):
        compose.services(clone, dict.fromkeys(COMPOSE_SECRETS, "x") | {missing: ""})


async def test_the_compose_services_serve_a_turn_and_are_scraped(clone, network, image, api):
    env = {"PATH": f"{BIN}:/usr/bin:/bin", "ANTHROPIC_API_KEY": api.api_key, "ANTHROPIC_BASE_URL": api.url}
    await manual.type_in(manual.blocks("One machine")[0], clone, env)
    services = compose.services(clone, env)
    assert [name for name, service in services.items() if api.api_key in str(service)] == ["coordinator"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert all((clone / each["source"]).exists() for each in services["grafana"]["volumes"] if each["type"] == "bind")

    def start(name, image, *ports):
        return network.start(compose.spec(name, services[name], image, network, ports))

    await start("redis", Image(), 6379).until(compose.health_check(services["redis"]))
    roles = {name: start(name, image, 8000, 9464) for name in ROLES}
    # There is no DNS here, so Prometheus is told the addresses that it would have looked up.
    config = yaml.safe_load((clone / "compose/prometheus.yml").read_text())
    [job] = config["scrape_configs"]
    [lookup] = job.pop("dns_sd_configs")
    job["static_configs"] = [{"targets": [f"{network.address(name)}:{lookup['port']}" for name in lookup["names"]]}]
    shutil.copy(clone / "grafana/alerts.yml", clone / "compose")
    subprocess.run([require("promtool"), "check", "config", clone / "compose/prometheus.yml"], check=True)
    (clone / "compose/prometheus.yml").write_text(yaml.safe_dump(config | {"global": {"scrape_interval": "500ms"}}))
    prometheus = start("prometheus", Image(), 9090)
    for name, container in roles.items():
        await container.until(compose.health_check(services[name]))

    key = services["gateway"]["environment"]["TURNFLEET_API_KEYS"].partition("=")[0]
    order = calls(("refund", {"order_id": "A17", "cents": 100}))
    result = await ask_gateway(network.address("gateway"), key, "support", order, context={"customer": "ada"})
    assert result["text"] == "Refunded $1.00."

    async def get(path):
        async with aiohttp.request("GET", f"http://{prometheus.address}:9090/api/v1/{path}") as response:
            return (await response.json())["data"]

    async def every_role_is_up():
        return len((await get('query?query=up{namespace="turnfleet"}==1'))["result"]) == len(ROLES)

    await prometheus.until({"httpGet": {"port": 9090, "path": "/-/ready"}})
    await until(every_role_is_up, timeout=60)
    assert (await get("rules"))["groups"]


# Scaling


async def test_each_scalers_signal_counts_its_own_work_and_nothing_that_waits(
    everything, api, real_redis, namespace, tmp_path
):
    queries = {
        name: scaler["spec"]["triggers"][0]["metadata"]["query"]
        for name, scaler in of_kind("ScaledObject", everything).items()
    }
    settings = Settings(redis_url=real_redis.url, namespace=namespace, partitions=4, lease_seconds=LEASE_SECONDS)
    in_each_partition = {partition_of(conversation_key("default", f"c{n}"), 4): f"c{n}" for n in range(50)}.values()
    with Processes("tests.deploy.scaled:app", settings, api.url) as processes:
        api.api_key = None
        coordinators = [processes.coordinator(concurrency=4) for _ in range(2)]
        workers = await asyncio.gather(*coordinators, processes.tool_worker(), processes.tool_worker())
        ports = [(await each.said("serving metrics"))["port"] for each in workers]
        async with (
            Prometheus(tmp_path, ports, namespace="turnfleet") as prometheus,
            Client(real_redis.url, namespace=namespace) as client,
        ):

            async def signals_are(wanted):
                """And still are, two heartbeats and scrapes later."""
                expected = dict.fromkeys(queries, 0) | wanted
                for name, query in queries.items():
                    await prometheus.until(query, lambda value, name=name: value == expected[name])
                since = await prometheus.value("vector(time())")
                while await prometheus.value("min(timestamp(up))") < since + LEASE_SECONDS / 2:
                    assert {name: await prometheus.value(query) for name, query in queries.items()} == expected
                    await asyncio.sleep(0.1)

            await signals_are({})

            answer = asyncio.Event()
            api.script = lambda _: Reply("One moment.", answer)
            turns = [await client.send("free", "hi")]
            await signals_are({"coordinator": 1})
            turns += [await client.send("free", "hi", conversation=c) for c in in_each_partition]
            turns += [await client.send("free", "hi") for _ in range(5)]  # two more than there are slots
            await signals_are({"coordinator": 10})
            answer.set()
            assert {(await turn.result()).status for turn in turns} == {"completed"}

            api.script = obey
            await first(await client.send("free", calls(("ask", {}))), "approval_requested")
            await signals_are({})

            wait = {"path": str(tmp_path / "done")}
            turns = [await client.send("free", calls(("wait_in_workspace", wait)))]
            for conversation in in_each_partition:
                turns += [await client.send("free", calls(("wait_in_default", wait)), conversation=conversation)]
            await prometheus.until('min(turnfleet_conversations{state="waiting"})', lambda parked: parked == 6)
            await signals_are({"tools-default": 4, "tools-workspace": 1})
            (tmp_path / "done").touch()
            assert {(await turn.result()).text for turn in turns} == {"it does"}

            api.script = lambda _: "The last for an hour."
            turns = [await client.send("limited", "hi") for _ in range(40)]
            await prometheus.until('max(turnfleet_backlog{stream="turns"})', lambda backlog: backlog >= 30)
            await signals_are({})


# Backups


def payments(name):
    return calls(*(("pay", {"invoice": f"{name}-{n}"}) for n in range(3)))


async def back_up_under_load(starter, client, api):
    """Every turn runs to its end. Returns them by conversation, and the results of those that ended before it."""
    turns, results, numbers, backed_up = {}, {}, count(), asyncio.Event()

    async def run(name):
        turns[name] = await client.send("clerk", payments(name), conversation=name)
        results[name] = await turns[name].result()

    async def load():
        while not backed_up.is_set():
            await run(f"c{next(numbers)}")

    async def script(request):
        if request.prompt == payments("halfway") and request.step:
            await backed_up.wait()
        return obey(request)

    api.script = script
    other = client.for_tenant("other")
    parked = await other.send("clerk", calls(("pay_large", {"invoice": "large"})), conversation="parked")
    turns["parked"] = await other.send("clerk", payments("queued"), conversation="parked")
    request = await first(parked, "approval_requested")
    async with asyncio.TaskGroup() as tasks:
        for work in (run("halfway"), *(load() for _ in range(10))):
            tasks.create_task(work)
        await until(lambda: len(results) >= 10, timeout=60)
        before = dict(results)
        await starter.type_in(*manual.blocks("Back up"))
        backed_up.set()
    await other.approve("parked", request.call_id)
    assert (await turns["parked"].result()).status == "completed"
    await run("late")
    return turns, before


async def test_a_backup_taken_under_load_restores_and_repeats_no_write(starter, clone, api):
    stop, copy, restart, cancel, start = manual.blocks("Restore")
    assert copy.split()[-2:] == ["backup.rdb", "redis-0:/data/restore.rdb"]
    data, ledger = starter.node.claimed("data-redis-0"), starter.node.scratch("tools-default", "tmp") / "ledger"

    async def stored_result(name):
        return await client.for_tenant("other" if name == "parked" else "shop").turn(name, turns[name].id).result()

    async def load_the_backup():
        await starter.type_in(stop)
        shutil.copy(clone / "backup.rdb", data / "restore.rdb")
        await starter.type_in(restart)
        assert "\nRESTORED" in starter.node.pods["redis"].container.output

    with redis.Redis.from_url(starter.redis_url) as server:
        server.config_set("repl-diskless-sync-delay", 0)  # five seconds of load would show no more
    async with Client(starter.redis_url, tenant="shop") as client:
        turns, before = await back_up_under_load(starter, client, api)
        paid = ledger.read_text().split()
        assert len(paid) == len(set(paid))

        await load_the_backup()
        with redis.Redis.from_url(starter.redis_url) as server:
            server.xadd("turnfleet:intake", {"agent": "clerk", "input": payments("unsent")})  # as if in the backup
            assert server.keys("*schedules")
            await starter.type_in(cancel)
            assert not server.keys("*schedules") and not server.xlen("turnfleet:intake")
        await starter.type_in(start)

        results = {}
        for name in turns:
            with suppress(NotFound):
                results[name] = await stored_result(name)
        assert ledger.read_text().split() == paid
        assert before.items() <= results.items() and "late" not in results
        cancelled = {name for name, result in results.items() if "restored from a backup" in result.reason}
        noted = {json.loads(line)["id"] for line in (clone / "unfinished.jsonl").read_text().splitlines()}
        assert {"halfway", "parked"} <= cancelled == noted
        assert "unsent-0" in (clone / "unsent.txt").read_text()
        for name in cancelled - {"parked"}:
            turn = await client.send("clerk", calls(("pay", {"invoice": f"{name}-new"})), conversation=name)
            assert (await turn.result()).text == "paid"
        assert api.rejected == []

        # What the manual warns of.
        await load_the_backup()
        await starter.type_in(start)
        await stored_result("halfway")
        assert ledger.read_text().split().count("halfway-2") == 2
    assert len([*data.glob("before-restore-*/appendonlydir/*.manifest")]) == 2


async def test_a_damaged_backup_leaves_the_data_as_it_was(clone, network):
    service = compose.services(clone, dict.fromkeys(COMPOSE_SECRETS, "x"))["redis"]
    spec, data = compose.spec("redis", service, Image(), network, [6379]), network.volume("redis")
    with redis.Redis(network.address("redis"), password="x") as server:
        await (container := network.start(spec)).until(compose.health_check(service))
        server.set("key", "old")
        server.save()
        server.set("key", "new")
        (data / "restore.rdb").write_bytes((data / "dump.rdb").read_bytes()[:-12])
        container.kill()

        await (container := network.start(spec)).until(compose.health_check(service))
        assert "NOT RESTORED" in container.output and server.get("key") == b"new"
