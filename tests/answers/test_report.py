from html.parser import HTMLParser

import pytest

import pgcl_dist
from pgcl_dist.answers import report


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def all(self, wanted):
        return [attributes for tag, attributes in self.elements if tag == wanted]


def test_it_shows_the_prediction_with_users_text_as_text(site, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAP_POINTS", 50)
    result = pgcl_dist.predict(site.encoder, labels=site.truth[20:35], report=tmp_path / "report.html")
    page, table = Page(result.report), result.to_pandas()
    assert not any(map(page.all, ("script", "img", "b", "link", "iframe")))
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.elements)
    assert len(page.all("circle")) == 50 + 15
    for name, size in table["label"].value_counts().items():
        sizes = page.texts[page.texts.index("Class sizes") :]
        assert list(filter(None, sizes[sizes.index(name) :]))[1] == str(size)
    least_certain = table.drop(range(20, 35)).sort_values("confidence", kind="stable")[: report.LISTED_ROWS]
    listed = page.texts[page.texts.index("Least certain") :]
    assert [text for text in listed if text in site.truth] == list(least_certain["id"])
    assert site.nodes["name"][least_certain.index[0]] in listed
    cells = [
        text
        for text in page.texts[page.texts.index("Confusion") : page.texts.index("Least certain")]
        if text.isdigit()
    ]
    assert sum(map(int, cells)) == 15 and "Largest class alone" in page.texts
    assert "Best single column" in page.texts
    assert any(text.startswith("Neighbours: ") for text in listed) and any(
        "(usually " in text for text in listed
    )
    assert any(text.startswith("n20, @<img src=x> 20:") for text in page.texts)


@pytest.mark.parametrize("ids", [["n50"], ["007"], ["n50", "n51"]])
def test_a_map_of_next_to_nothing_is_still_drawn(site, tmp_path, ids):
    path = tmp_path / "report.html"
    pgcl_dist.predict(site.encoder, labels=site.labels(3), ids=ids, min_confidence=1, report=path)
    circles = Page(path).all("circle")
    assert len(circles) == len(ids)
    assert all(0 < float(circle[axis]) < report.MAP_SIZE for circle in circles for axis in ("cx", "cy"))


def test_a_name_wraps_after_its_underscores_and_stays_text(site, tmp_path):
    labels = site.truth[:15].map(lambda name: f"<i>_{name}_&")
    path = pgcl_dist.predict(site.encoder, labels=labels, ids=["n50"], report=tmp_path / "page.html").report
    assert not Page(path).all("i")
    assert "&lt;i&gt;_<wbr>=SUM(A1)_<wbr>&amp;" in path.read_text(encoding="utf-8")
