import pytest

import pgcl_dist
from pgcl_dist import PGCLError
from tests.runs import SMALL


@pytest.fixture(scope="module")
def encoder(tmp_path_factory, dense_store):
    settings = *SMALL, "pretrain.steps=0", "tracking.enabled=false"
    return pgcl_dist.pretrain(dense_store, *settings, out=tmp_path_factory.mktemp("run")).encoder


@pytest.mark.parametrize("kept", ["NA", ["NA"]])
def test_a_kept_label_is_a_class(encoder, tmp_path, kept):
    labels = tmp_path / "labels.csv"
    labels.write_text("id,label\n10,NA\n11,NA\n12,EU\n13,EU\n")
    given = {"labels": str(labels), "keep_label": kept}
    assert set(pgcl_dist.predict(encoder, **given).to_pandas()["label"]) == {"NA", "EU"}
    assert pgcl_dist.rank(encoder, class_name="NA", **given).predictions.class_names[0] == "NA"
    assert pgcl_dist.suggest(encoder, **given).num_labels == 4
    assert pgcl_dist.suggest(encoder, labels=labels).num_labels == 2

    labels.write_text("id,label\n10,NA\n11,NA\n")  # so that the sweep ends once it has read them
    with pytest.raises(PGCLError, match="every label is 'NA'"):
        pgcl_dist.sweep(encoder, **given)
