"""A real S3 server on loopback."""

from contextlib import contextmanager

import boto3
import pytest
from moto.server import ThreadedMotoServer


@contextmanager
def s3_server():
    """Yields a client; the bucket `graphs` exists, and PyArrow finds the server through the environment."""
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
            patch.delenv("AWS_PROFILE", raising=False)
            for name, value in environment.items():
                patch.setenv(name, value)
            client = boto3.client("s3")
            client.create_bucket(Bucket="graphs")
            yield client
    finally:
        server.stop()


def upload(client, folder, prefix):
    for path in folder.iterdir():
        client.upload_file(str(path), "graphs", f"{prefix}/{path.name}")
    return f"s3://graphs/{prefix}"
