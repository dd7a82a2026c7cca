"""Emulators of Google Cloud Storage and Azure Blob Storage, on loopback.

Their ports are reserved and put in the environment before anything else runs, so every client, in Spark's workers
too, has a loopback endpoint and dummy credentials from its first use. Each server starts when a test first needs it.
"""

import base64
import os
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

BUCKET = "sparkgenre-tests"
ACCOUNT, KEY = "dummyaccount", base64.b64encode(b"dummy-key").decode()
AZURITE = Path(sys.prefix, "azurite", "node_modules", ".bin", "azurite-blob")
# Azure's C++ client hangs if an error arrives in one read with "100 Continue", until the server hangs up 6 s later.
# Every delete risks that on a busy machine. HTTP lets a server omit "100 Continue" where there is no body to send.
_NO_NEEDLESS_CONTINUE = """
const response = require("http").ServerResponse.prototype, writeContinue = response.writeContinue;
response.writeContinue = function () { if (this.req.headers["content-length"] !== "0") writeContinue.call(this); };
"""


@cache
def _reserved(name):
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder, holder.getsockname()[1]


def _released(name):
    holder, port = _reserved(name)
    holder.close()
    return port


@contextmanager
def _serving(command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            assert any("listens" in line for line in server.stdout)
            yield
        finally:
            server.kill()


def environment():
    azure = f"http://127.0.0.1:{_reserved('azure')[1]}/{ACCOUNT}"
    return {
        "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{_reserved('gcs')[1]}",
        "AZURE_STORAGE_CONNECTION_STRING": f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={azure}",
    }


@pytest.fixture(scope="session")
def gcs_server(s3_server):
    """In a process of its own, as Arrow makes some requests to GCS while it holds Python's lock."""
    with _serving([sys.executable, "-P", Path(__file__).with_name("gcs.py"), str(_released("gcs")), BUCKET]):
        yield


@pytest.fixture(scope="session")
def azure_server(s3_server, tmp_path_factory):
    if not AZURITE.exists():
        pytest.skip("Azurite is missing; `make install-test` installs it")
    from azure.storage.blob import BlobServiceClient

    options = ["--blobHost", "127.0.0.1", "--blobPort", str(_released("azure")), "--disableTelemetry"]
    options += ["--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    path = os.pathsep.join([os.environ["PATH"], str(Path(sys.prefix, "node", "bin"))])
    settings = {"PATH": path, "AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}", "NODE_OPTIONS": "--require ./preload.js"}
    folder = tmp_path_factory.mktemp("azurite")
    (folder / "preload.js").write_text(_NO_NEEDLESS_CONTINUE)
    with _serving([AZURITE, *options], env=settings, cwd=folder):
        BlobServiceClient.from_connection_string(os.environ["AZURE_STORAGE_CONNECTION_STRING"]).create_container(BUCKET)
        yield


@pytest.fixture
def gcs_place(gcs_server):
    return f"gs://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def azure_place(azure_server):
    """In an account with no hierarchical namespace, the only kind that Azurite has."""
    return f"abfss://{BUCKET}@{ACCOUNT}.dfs.core.windows.net/{uuid.uuid4().hex}"


@pytest.fixture(params=["gcs", "azure"])
def emulated_place(request):
    return request.getfixturevalue(f"{request.param}_place")


@pytest.fixture(params=["local", "s3", "gcs", "azure"])
def any_place(request, tmp_path):
    """A fresh canonical folder on each kind of storage."""
    return str(tmp_path) if request.param == "local" else request.getfixturevalue(f"{request.param}_place")
