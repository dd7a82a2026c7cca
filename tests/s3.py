"""A real S3 server on loopback, and a fresh folder on each kind of storage."""

import logging
import os
import uuid

import pytest

from sparkgenre.storage import locations

BUCKET = "sparkgenre-tests"


@pytest.fixture(scope="session")
def s3_server():
    """Start moto, point this process and its future children at it, and give the endpoint's URL."""
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        for name, value in {
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(name, value)
        boto3.client("s3", endpoint_url=endpoint).create_bucket(Bucket=BUCKET)
        yield endpoint
        server.stop()


@pytest.fixture
def s3_place(s3_server):
    """A fresh prefix in the test bucket. As on any S3, it does not exist until something is written below it."""
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path):
    """A fresh canonical folder, once on disk and once on S3."""
    return locations.canonical(tmp_path) if request.param == "local" else request.getfixturevalue("s3_place")
