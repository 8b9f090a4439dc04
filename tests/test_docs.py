"""The manual is true: its links lead somewhere, its reference is current, and its examples run."""

import re
import runpy
import shlex
import shutil
import textwrap
import tomllib
from dataclasses import fields
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from pydantic import TypeAdapter
from support import ROOT
from support.small_demo import small_demo
from support.tiers import exhaustive
from typer.main import get_command

from zebralog import Store
from zebralog.cli import main
from zebralog.cli.commands import app_of
from zebralog.core.declaration import Dataset, Declared
from zebralog.core.settings import Settings
from zebralog.datasets.rules.files import preset
from zebralog.datasets.rules.model import Rules
from zebralog.demo import make_up

PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]
# These go on for ever, or need a server or a pipe, and have tests of their own. Their options are still checked.
NOT_RUN = re.compile(
    r"^zebra (serve|demo|update|backup)|--follow|--cluster|--every \d+m|--publish"
    r"|://|\$[A-Z]| - |-completion|\{source\}"
)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    found = re.findall(rf"(?ms)^ *```{language}\n(.*?)^ *```", page.read_text("utf-8"))
    return [textwrap.dedent(block) for block in found]


def commands(page):
    for block in blocks(page, "sh"):
        words = shlex.shlex(
            re.sub(r"\\\n|(?m:(^| )#( .*)?$)|\$\(.*?\)", " ", block), posix=True, punctuation_chars="|&;<>\n"
        )
        words.whitespace, words.whitespace_split, words.commenters, command = " ", True, "", []
        for word in [*words, "\n"] if "zebra " in block else ():
            if word and not word.strip("|&;<>\n"):
                if command[:1] == ["zebra"]:
                    yield command
                command = []
            else:
                command.append(word)


def test_the_reference_is_current():
    for page, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert page.read_text("utf-8") == text, "run `make docs`"
        assert not re.search(r"\| (None)? \|$", text, re.MULTILINE), "something has no description"


def test_the_readmes_list_every_page():
    for readme in ROOT.glob("README*.md"):
        assert [
            page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme.read_text("utf-8")
        ] == []


@every_page
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
@every_page
def test_toml_examples(page, tmp_path):
    for block in blocks(page, "toml"):
        given = tomllib.loads(block)
        if named := re.match(r"# STORE/datasets/(\w+)\.toml", block) if page.name == "datasets.md" else None:
            (tmp_path / "datasets").mkdir(exist_ok=True)
            (tmp_path / f"datasets/{named[1]}.toml").write_text(block, "utf-8")
            assert Store(tmp_path).formats().faults == {}
            assert Store(tmp_path).sql(f"FROM {named[1]}").is_empty()
            shutil.rmtree(tmp_path / "datasets")
        elif given.keys() <= Rules.model_fields.keys():
            Rules.checked(given)
        elif given.keys() <= {field.name for field in fields(Dataset)}:
            TypeAdapter(Dataset).validate_python(given | {"name": "example"})
        elif "shape" not in given and page.name != "development.md":
            Settings.model_validate(given)


def test_every_key_of_a_declaration_is_described():
    text = (ROOT / "docs/datasets.md").read_text("utf-8")
    keys = {each.name for kind in Declared.__subclasses__() for each in fields(kind)}
    inner = {"file", "defined", "has_rules", "extra_columns", "extra_types"}
    assert [key for key in keys - inner if not re.search(rf"[`.]{key}(`|\.NAME)", text)] == []


def test_every_command_and_option_exists(monkeypatch):
    monkeypatch.setenv("ZEBRA_PUBLISH", "sqlite:///reports.db")
    zebra = get_command(app_of())
    for words in (words for page in PAGES for words in commands(page)):
        command, arguments = zebra, words[1:]
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context(command.name, arguments)


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """A store of the demo's data, and the files that examples name."""
    folder = tmp_path_factory.mktemp("examples")
    now = datetime.now(UTC)
    evening = timezone(timedelta(hours=(21 - now.hour + 12) % 24 - 12))  # so that the last hours are busy ones
    with small_demo():
        made = make_up(folder / "made", end=now.astimezone(evening))
    store = Store(folder / "work/zebra-store")
    store.rules.save(preset("airline"), "preset")
    store.load(made.logs / "web", made.logs / "xdr/103_*", made.logs / "capture")  # each more costs every search
    files = {
        "database/table1/part0.csv": "1997-01-01|15612345676\n",
        "params.txt": "table1 column0 > '1996' column1 ANY_LIKE ['156%']\n",
        "offices.csv": blocks(ROOT / "docs/lookups.md", "csv")[0],
        "app_names.csv": "app_type,app_sub_type,name\n1,9,Chat\n",
        "analyzerule.csv": "id,flight_type,behavior_type,requestMatchExpression,requestMethod,isNormalGet,"
        "query_depCity\n1,0,0,/search.*,GET,true,from\n",
        "cache.log": '192.0.2.7 [03/Mar/2025:10:15:00 +0000] "GET /a HTTP/1.1" 200 0.250 HIT\n',
        "apache.log": '192.0.2.7 - - [03/Mar/2025:10:15:00 +0000] "GET /a HTTP/1.1" 200 5 1500\n',
        "../made/logs/web/capture.log": "",
    }
    for name, text in files.items():
        (folder / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "work" / name).write_text(text)
    pl.read_csv(made.cells).write_excel(folder / "work/工参.xlsx")
    return folder


def with_own_examples():
    """Not a translation that has the same ones."""
    pages = {}
    for page in PAGES:
        examples = [*map(shlex.join, commands(page)), *blocks(page, "python")]
        pages.setdefault("\n".join(examples).replace(" --language zh", ""), page)
    return [*pages.values()]


OWN = with_own_examples()
# Each searches for incidents again and again, which the README does once.
COSTLY = ("digest.md", "export.md", "incidents.md")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", exhaustive(OWN, usual=[page for page in OWN if page.name not in COSTLY]), ids=lambda page: page.name
)
def test_examples(page, made_up, tmp_path, monkeypatch, capsys):
    def placed(text):
        text = text.replace("zebra-demo/logs/", "/data/")
        return text.replace("/var/log/nginx", f"{made_up}/made/logs/web").replace("/data/", f"{made_up}/made/logs/")

    shutil.copytree(made_up / "work", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ZEBRA_STORE", raising=False)
    monkeypatch.setenv("ZEBRA_PUBLISH", "sqlite:///reports.db" if page.name == "publish.md" else "")
    for words in commands(page):
        if not NOT_RUN.search(" ".join([*words, ""])):
            with pytest.raises(SystemExit) as ended:
                main([placed(word) for word in words[1:]])
            assert not ended.value.code, f"{shlex.join(words)}\n{capsys.readouterr().err}"
    names = {}
    for block in blocks(page, "python"):
        if "://" not in block:
            exec(placed(block), names)
