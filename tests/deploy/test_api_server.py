"""Applies the manifests to a real kube-apiserver. It has no node, so no pod starts."""

import json
import secrets
import subprocess
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from deploy.manifests import FOLDER, KUSTOMIZATIONS, objects, tool, workloads
from harness import clean_environment, free_port, wait_for

STRICTLY = ["--validate=strict", "--warnings-as-errors"]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    client, etcd, server = map(tool, ["kubectl", "etcd", "kube-apiserver"])
    folder, token, port = tmp_path_factory.mktemp("cluster"), secrets.token_hex(), free_port()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    environment = clean_environment(HOME=str(folder))
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "accounts.key").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    commands = {
        etcd: f"--unsafe-no-fsync --listen-client-urls={store} --advertise-client-urls={store}"
        f" --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}"
        f" --initial-cluster=default={peer}",
        server: f"--etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port}"
        " --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=."
        " --token-auth-file=tokens.csv --authorization-mode=RBAC"
        " --service-cluster-ip-range=10.96.0.0/12 --service-account-issuer=tests"
        " --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
        " --disable-admission-plugins=ServiceAccount",  # No controller makes the default account.
    }

    def run(*arguments, send=None):
        login = [f"--server=https://127.0.0.1:{port}", f"--token={token}"]
        return subprocess.run(
            [client, *login, "--certificate-authority=apiserver.crt", *arguments],
            input=json.dumps(send),
            capture_output=True,
            text=True,
            cwd=folder,
            env=environment,
        )

    with ExitStack() as stack:
        started = []
        for program, flags in commands.items():
            process = subprocess.Popen([program, *flags.split()], cwd=folder, env=environment)
            started.append(stack.enter_context(process))
            stack.callback(process.kill)

        def is_ready():
            assert [process.poll() for process in started] == [None, None]
            return run("get", "--raw=/readyz").returncode == 0

        wait_for(is_ready, 90)
        for namespace in objects("Namespace", *KUSTOMIZATIONS):
            assert run("apply", "--server-side", "-f-", send=namespace).returncode == 0
        yield run


def pod_of(workload):
    """As its controller would make it."""
    spec = json.loads(json.dumps(workload["spec"]["template"]["spec"]))
    for claim in workload["spec"].get("volumeClaimTemplates", []):
        name = claim["metadata"]["name"]
        spec["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    metadata = {key: workload["metadata"][key] for key in ("name", "namespace")}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


@pytest.mark.parametrize("name", KUSTOMIZATIONS)
def test_the_server_takes_every_object_without_a_warning(kubectl, name):
    applied = kubectl("apply", "--server-side", *STRICTLY, "-k", FOLDER / name)
    assert (applied.returncode, applied.stderr) == (0, "")


@pytest.mark.parametrize("name", ["sidecar", "sidecar-with-hub", "example-agent", "hub"])
def test_the_pod_is_admitted_and_would_not_be_as_root(kubectl, name):
    pod = pod_of(*workloads(name))
    created = kubectl("create", "--dry-run=server", *STRICTLY, "-f-", send=pod)
    assert (created.returncode, created.stderr) == (0, "")

    pod["spec"]["securityContext"] |= {"runAsUser": 0, "runAsNonRoot": False}
    refused = kubectl("create", "--dry-run=server", "-f-", send=pod)
    assert 'is forbidden: violates PodSecurity "restricted' in refused.stderr
