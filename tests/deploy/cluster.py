"""A real control plane, and in place of a kubelet, a node that runs its pods as `Container`s."""

import asyncio
import base64
import json
import os
import re
import secrets
import subprocess
from contextlib import ExitStack

import yaml

from tests.deploy.containers import Spec
from tests.deploy.image import Image
from tests.deploy.programs import BIN, run
from tests.support.fleet import until
from tests.support.servers import wait_for
from turnfleet_broker.embedded import ended_with_us

CONTROLLERS = "deployment,replicaset,statefulset,disruption,garbagecollector,serviceaccount"


class ControlPlane(ExitStack):
    def __init__(self, network):
        super().__init__()
        self._folder = network.volume("control-plane")
        self._address = network.claim("control-plane", 2379, 2380, 6443)
        self.env = {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "HOME": str(self._folder),
            "KUBECONFIG": str(self._folder / "kubeconfig"),
        }

    def start(self):
        at, token = self._address, secrets.token_hex(16)
        (self._folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
        run(BIN / "openssl", "genrsa", "-out", self._folder / "key", 2048)
        self.kubectl("config", "set-cluster", "here", f"--server=https://{at}:6443")
        self.kubectl("config", "set", "clusters.here.certificate-authority", "apiserver.crt")
        self.kubectl("config", "set-credentials", "admin", f"--token={token}")
        self.kubectl("config", "set-context", "here", "--cluster=here", "--user=admin")
        self.kubectl("config", "use-context", "here")
        self._serve(
            f"etcd --listen-client-urls http://{at}:2379 --advertise-client-urls http://{at}:2379"
            f" --listen-peer-urls http://{at}:2380"
        )
        self._serve(
            f"kube-apiserver --etcd-servers http://{at}:2379 --bind-address {at} --advertise-address {at}"
            " --endpoint-reconciler-type none --cert-dir . --token-auth-file tokens --service-account-issuer here"
            " --service-account-key-file key --service-account-signing-key-file key"
        )
        wait_for(lambda: self.attempt("get", "--raw", "/readyz").returncode == 0, "the API server", timeout=90)
        self._serve(
            "kube-controller-manager --kubeconfig kubeconfig --secure-port 0 --leader-elect=false"
            f" --controllers {CONTROLLERS}"
        )

    def kubectl(self, *arguments, **options):
        return run("kubectl", "--warnings-as-errors", *arguments, env=self.env, **options)

    def attempt(self, *arguments, **options):
        command = ["kubectl", "--warnings-as-errors", *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, **options)

    def _serve(self, command):
        words = command.split()
        log = self.enter_context((self._folder / f"{words[0]}.log").open("wb"))
        process = self.enter_context(subprocess.Popen(words, env=self.env, cwd=self._folder, stdout=log, stderr=log))
        self.callback(process.kill)
        self.enter_context(ended_with_us(process.pid, "KILL"))


def render(kustomization):
    return list(yaml.safe_load_all(run(BIN / "kubectl", "kustomize", kustomization)))


class Node:
    """Runs one pod of each workload in a namespace."""

    def __init__(self, control_plane, namespace, network, image):
        self._control_plane, self._namespace, self._network, self._image = control_plane, namespace, network, image
        self.pods = {}
        """By the name of their workload."""

    @property
    def roles(self):
        return [pod for name, pod in self.pods.items() if name != "redis"]

    def claimed(self, claim):
        return self._network.volume(f"{self._namespace}/claims/{claim}")

    def scratch(self, workload, volume):
        """An emptyDir. It outlives its pod here, so that a test can read what all of them wrote."""
        return self._network.volume(f"{self._namespace}/{workload}/{volume}")

    async def sync(self):
        """Stop the pods that have been deleted, start the new ones, and wait until all are ready."""
        await until(self._has_every_pod, timeout=60)
        uids = {pod["metadata"]["uid"] for pod in self._objects["Pod"].values()}
        for workload, pod in list(self.pods.items()):
            if pod.uid not in uids:
                await self.pods.pop(workload).stop()
        wanted = self._one_pod_each()
        for name, service in self._objects.get("Service", {}).items():
            for workload, pod in wanted.items():
                if selects({"matchLabels": service["spec"]["selector"]}, pod):
                    self._network.address(name, alias_of=f"{self._namespace}-{workload}")
        # A role that cannot reach Redis at its start exits, and a real kubelet would start it again.
        for workloads in (wanted.keys() & {"redis"}, wanted.keys() - {"redis"}):
            for workload in workloads - self.pods.keys():
                self.pods[workload] = Pod(wanted[workload], self._network.start(self._spec(workload, wanted[workload])))
            await asyncio.gather(*(self.pods[workload].started() for workload in workloads))

    def _has_every_pod(self):
        kinds = "deployments,statefulsets,pods,services,configmaps,secrets"
        self._objects = {}
        for each in json.loads(self._control_plane.kubectl("-n", self._namespace, "get", kinds, "-o=json"))["items"]:
            self._objects.setdefault(each["kind"], {})[each["metadata"]["name"]] = each
        return self._one_pod_each().keys() == self._workloads().keys()

    def _workloads(self):
        return self._objects.get("Deployment", {}) | self._objects.get("StatefulSet", {})

    def _one_pod_each(self):
        return {
            name: pod
            for name, workload in self._workloads().items()
            for pod in self._objects.get("Pod", {}).values()
            if selects(workload["spec"]["selector"], pod)
        }

    def _spec(self, workload, pod):
        [container], security = pod["spec"]["containers"], pod["spec"]["securityContext"]
        image = Image() if workload == "redis" else self._image
        env, volumes = self._env(container, pod), {each["name"]: each for each in pod["spec"]["volumes"]}
        return Spec(
            f"{self._namespace}-{workload}",
            image,
            [_expanded(word, env) for word in container.get("command", image.entrypoint) + container["args"]],
            env,
            f"{security['runAsUser']}:{security['runAsGroup']}",
            container["securityContext"]["readOnlyRootFilesystem"],
            [port["containerPort"] for port in container["ports"]],
            {
                mount["mountPath"]: (self._folder(workload, volumes[mount["name"]]), mount.get("readOnly", False))
                for mount in container["volumeMounts"]
            },
        )

    def _env(self, container, pod):
        env = {}
        for source in container.get("envFrom", ()):
            [(kind, reference)] = source.items()
            env |= self._data("Secret" if kind == "secretRef" else "ConfigMap", **reference)
        for variable in container["env"]:
            match variable:
                case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                    value = self._data("Secret", name)[key]
                case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                    value = pod["metadata"]["labels"][re.fullmatch(r"metadata\.labels\['(.*)'\]", path)[1]]
                case _:
                    value = _expanded(variable["value"], env)
            env[variable["name"]] = value
        return env

    def _folder(self, workload, volume):
        folder, files = self.scratch(workload, volume["name"]), {}
        match volume:
            case {"persistentVolumeClaim": {"claimName": claim}}:
                return self.claimed(claim)
            case {"configMap": {"name": name}}:
                files = self._data("ConfigMap", name)
            case {"secret": {"secretName": name} as secret}:
                files = self._data("Secret", name, secret.get("optional"))
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder

    def _data(self, kind, name, optional=False):
        if optional and name not in self._objects[kind]:
            return {}
        data = self._objects[kind][name]["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()} if kind == "Secret" else data


class Pod:
    def __init__(self, manifest, container):
        self.uid, self._spec, self.container = manifest["metadata"]["uid"], manifest["spec"], container

    def probe(self, kind):
        [container] = self._spec["containers"]
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        return {
            how: action | {"port": ports[action["port"]]} if "port" in action else action
            for how, action in container[f"{kind}Probe"].items()
            if isinstance(action, dict)
        }

    async def started(self):
        for kind in ("startup", "readiness", "liveness"):
            await self.container.until(self.probe(kind))

    async def stop(self):
        if self.container.running:
            assert await self.container.stop(self._spec["terminationGracePeriodSeconds"]) == 0, self.container.output


def selects(selector, pod):
    """Of the operators, only `In`."""
    labels = pod["metadata"]["labels"]
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        each["operator"] == "In" and labels.get(each["key"]) in each["values"]
        for each in selector.get("matchExpressions", ())
    )


def _expanded(text, env):
    return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)
