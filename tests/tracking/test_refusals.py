"""A real MLflow server behind a proxy that refuses, stalls or asks for a login; and artifacts on S3."""

import sys
import time

import boto3
import pytest
from mlflow import MlflowClient
from mlflow.store.artifact.s3_artifact_repo import _cached_get_s3_client
from werkzeug import Response

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.config import TrackingConfig
from pgcl_dist.encoder.frozen import load_encoder
from pgcl_dist.tracking import start_run
from pgcl_dist.tracking.registry import download_encoder
from tests.runs import SMALL, weights
from tests.s3 import s3_server
from tests.tracking.proxy import login_page, on_upload_of, proxy_to, too_large

WEIGHTS = "weights.safetensors"


@pytest.fixture(scope="module")
def server(private_folders):
    with pgcl_dist.ui(port=0, browser=False) as viewer:
        yield viewer.url


@pytest.fixture
def proxy(server):
    with proxy_to(server) as proxy:
        proxy.tracking = TrackingConfig(uri=proxy.url, experiment="through the server")
        yield proxy


@pytest.fixture
def pretrain(proxy, dense_store, tmp_path):
    tracking = {"tracking": {"uri": proxy.url, "experiment": proxy.tracking.experiment}}
    return lambda *words: pgcl_dist.pretrain(
        dense_store, *SMALL, "pretrain.steps=1", tracking, *words, out=tmp_path / "run"
    )


def has_encoder(proxy, result):
    return weights(download_encoder(f"runs:/{result.run_id}", proxy.tracking)[0]).equal(weights(result))


@pytest.mark.parametrize(("rule", "cause"), [(too_large, "too large"), (login_page, "did not arrive")])
def test_a_refused_encoder_is_named_and_the_repeat_uploads_it_once(proxy, pretrain, capsys, rule, cause):
    proxy.rule = on_upload_of(WEIGHTS, rule)
    result = pretrain()
    assert cause in capsys.readouterr().err
    with pytest.raises(PGCLError, match="upload did not finish"):
        has_encoder(proxy, result)
    with pytest.raises(PGCLError, match=f"refused to register.*{cause}"):
        pretrain("tracking.register_as=refused")

    proxy.rule = lambda request: None
    assert pretrain().run_id == pretrain().run_id == result.run_id
    assert has_encoder(proxy, result)
    assert proxy.uploads.count(f"encoder/{WEIGHTS}") == 1


def test_the_encoders_key_alone_does_not_vouch_for_an_upload(proxy, pretrain):
    """The key is set after a refused upload too, which leaves an earlier encoder in the run."""
    pretrain()
    proxy.rule = on_upload_of(WEIGHTS, too_large)
    result, client = pretrain("pretrain.steps=2"), MlflowClient(proxy.url)
    assert client.get_run(result.run_id).data.tags["encoder.key"] == load_encoder(result).key
    client.delete_tag(result.run_id, "uploaded.encoder")
    proxy.rule = lambda request: None
    assert has_encoder(proxy, pretrain("pretrain.steps=2"))


def test_an_upload_may_take_longer_than_other_requests(proxy, pretrain, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "3")
    proxy.rule = on_upload_of(WEIGHTS, lambda request: time.sleep(3.5))
    assert has_encoder(proxy, pretrain())
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (login_page, "login page"),
        (too_large, "HTTP 413"),
        (lambda request: Response("<html>Who are you?</html>", 401), "MLFLOW_TRACKING_TOKEN"),
        (lambda request: Response(status=302, headers={"Location": request.full_path}), "redirects"),
    ],
)
def test_a_lasting_fault_stops_the_start_and_is_named(proxy, rule, cause):
    proxy.rule, tracking = rule, TrackingConfig(uri=proxy.url.replace("://", "://me:hunter2@"))
    with pytest.raises(PGCLError, match=cause) as caught, start_run(tracking, "name"):
        pass
    assert "hunter2" not in str(caught.value)
    with pytest.raises(PGCLError, match=cause):
        pgcl_dist.ui(tracking={"uri": proxy.url}, browser=False)


def test_an_untrusted_certificate_is_named(server):
    with (
        proxy_to(server, tls=True) as proxy,
        pytest.raises(PGCLError, match=r"TLS failed.*certificate verify failed"),
        start_run(TrackingConfig(uri=proxy.url), "name"),
    ):
        pass


def test_a_proxy_without_its_server_is_an_outage(proxy, capsys):
    proxy.rule = lambda request: Response("<html>Bad Gateway</html>", 502)
    with start_run(proxy.tracking, "name") as run:
        assert run.id is None
    assert "does not answer" in capsys.readouterr().err


def test_a_login_that_expires_during_a_run_is_named(proxy, capsys):
    with start_run(proxy.tracking, "name"):
        proxy.rule = login_page
    err = capsys.readouterr().err
    assert "login page" in err
    assert "does not answer" not in err


@pytest.mark.parametrize("cause", ["pip install boto3", "Unable to locate credentials", "NoSuchBucket", None])
def test_s3_artifacts_are_checked_before_training(proxy, pretrain, tmp_path, cause):
    bucket = "missing" if cause == "NoSuchBucket" else "graphs"
    MlflowClient(proxy.url).create_experiment(tmp_path.name, f"s3://{bucket}/artifacts")
    with s3_server(), pytest.MonkeyPatch.context() as patch:
        # Both keep the address and the keys that they saw first.
        patch.setattr(boto3, "DEFAULT_SESSION", None)
        _cached_get_s3_client.cache_clear()
        if cause is None:
            assert has_encoder(proxy, pretrain(f"tracking.experiment={tmp_path.name}"))
            return
        if "boto3" in cause:
            patch.setitem(sys.modules, "boto3", None)
        if "credentials" in cause:
            patch.setenv("HOME", str(tmp_path))
            patch.delenv("AWS_ACCESS_KEY_ID")
        with pytest.raises(PGCLError, match=f"s3://{bucket}/artifacts.*{cause}"):
            pretrain(f"tracking.experiment={tmp_path.name}")
    assert not list(tmp_path.rglob("*.safetensors"))
