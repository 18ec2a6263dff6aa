"""Every block of the README and of the guides runs, and prints what the page shows."""

import re
import secrets
import tempfile
from pathlib import Path

import pytest

from tests.answers.conftest import shell  # noqa: F401 (a fixture)
from tests.docs.pages import Reader, blocks
from tests.docs.promises import PROMISES
from tests.runs import REPOSITORY, wait_until

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/guides/*.md"))]
STARTS_RAY_OR_A_SERVER = re.compile(r"&$|^ray |\bworkers=|^pgcl sweep |\bsweep\(", re.M)


def code_of(page):
    return "".join(text for kind, text, _ in blocks(page) if kind in ("sh", "python"))


def case(page):
    is_slow = STARTS_RAY_OR_A_SERVER.search(code_of(page))
    return pytest.param(page, id=page.stem, marks=[pytest.mark.slow] if is_slow else [])


@pytest.fixture(scope="session")
def ray_settings(tmp_path_factory):
    """All pages share Ray's token, which a process reads only once."""
    folder = tmp_path_factory.mktemp("ray")
    (folder / "auth_token").write_text(secrets.token_hex(32))  # Ray would not create it through a link
    return folder


@pytest.fixture
def reader(shell, capsys, ray_settings):  # noqa: F811
    # Not pytest's folder: the paths of Ray's sockets must stay short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        Path(home, ".ray").symlink_to(ray_settings)
        yield Reader(shell, capsys, Path(home))


@pytest.mark.parametrize("page", [case(page) for page in PAGES])
def test_page(page, reader):
    if re.search("text[-_]model", code_of(page)):
        from tests.tables.test_text_model import require_cached_model  # imports the `text` extra

        require_cached_model()
    with reader:
        reader.follow(page)
        if page.stem in PROMISES:
            PROMISES[page.stem](reader)


def test_every_promise_has_its_page():
    assert set(PROMISES) <= {page.stem for page in PAGES}


def follow(reader, text):
    Path("page.md").write_text(text.replace("~~~", "```"))
    with reader:
        reader.follow(Path("page.md"))


def test_a_reader_keeps_its_folder_variables_names_and_files(reader):
    follow(
        reader,
        """
~~~sh
mkdir "a b"  # a comment
cd "a b"
export WHO="$(echo the) world"
cat > sheet.csv <<'END'
id,label
007,
END
echo "Hello,   $WHO, 1,200.5 times" \\
    | cat
~~~
~~~text
...
Hello, the world, 3 times
~~~
~~~csv file=answers.csv
id,label
007,spy
~~~
<!-- fill sheet.csv from answers.csv -->
~~~csv output=sheet.csv
label
any
~~~
~~~python
rows = open("sheet.csv").read()
~~~
~~~python
print(rows)
~~~
~~~text
007,spy
~~~
""",
    )
    assert Path.cwd().name == "a b" and reader.printed.split() == ["id,label", "007,spy"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("~~~sh\nfalse | cat\n~~~", "false"),
        ("~~~sh\npgcl no-such-command\n~~~", "No such command"),
        ("~~~sh\necho yes\n~~~\n~~~text\nno\n~~~", "The page shows"),
        ("~~~sh\necho id > a.csv\n~~~\n~~~csv output=a.csv\nid,score\n~~~", "no column"),
        ("~~~sh\nfalse &\n~~~", "false &"),
        ("~~~sh\necho 'open\n~~~", "not complete"),
        ("~~~bash\ntrue\n~~~", "cannot be run"),
    ],
)
def test_a_wrong_block_fails(reader, text, problem):
    with pytest.raises(AssertionError, match=problem):
        follow(reader, text)


def test_a_server_ends_with_its_page(reader):
    follow(reader, "~~~sh\n(sleep 600 & echo $! Uvicorn running on; wait) &\n~~~")
    status = Path(f"/proc/{reader.printed.split()[0]}/cmdline")
    assert wait_until(lambda: not status.exists() or not status.read_bytes(), seconds=30)
