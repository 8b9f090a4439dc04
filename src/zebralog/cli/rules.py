"""`zebra rules`."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Argument, Option, Typer

from zebralog.cli.options import EncodingOption, Output, OutputOption, StoreOption, open_store, open_to_read
from zebralog.cli.text import printable, say
from zebralog.core.errors import UsageError, ZebraError
from zebralog.core.units import counted

if TYPE_CHECKING:
    from zebralog.api import Store
    from zebralog.datasets.rules.model import Rules
    from zebralog.datasets.rules.trial import Trial, TrialOutcome

app = Typer(no_args_is_help=True, help="The rules that read request captures.", rich_markup_mode=None)

VersionOption = Annotated[int | None, Option("--version", metavar="N", help="An earlier version, from the history.")]
_HOW_TO_START = "run `zebra rules import FILE`, or `zebra rules import airline` for an example"


@app.command("import")
def import_(
    source: Annotated[
        str,
        Argument(
            metavar="FILE|airline|DATABASE_URL",
            help="A TOML file, the preset, or an analyzerule table as CSV, xlsx or in a database.",
        ),
    ],
    encoding: EncodingOption = "utf-8",
    table: Annotated[str, Option(metavar="NAME", help="The database's table.")] = "analyzerule",
    store: StoreOption = None,
) -> None:
    """Replace the rules. The earlier ones stay in the history."""
    book = open_store(store).rules
    before, _ = book.current()
    version = book.import_(source, encoding=encoding, table=table)
    rules = book.version(version)
    counts = counted(len(rules.classify), "classify rule"), counted(len(rules.extract), "extract rule")
    saved = "Nothing differs from" if version == before else "Saved as"
    say(f"{saved} version {version}: {', '.join(counts)}, {counted(len(rules.fields), 'field')}.")
    if version != before:
        say("New captures are read by these rules. For those already loaded, run `zebra load --again PATH`.")


@app.command()
def export(version: VersionOption = None, store: StoreOption = None) -> None:
    """Print the rules as TOML, which `import` takes."""
    from zebralog.datasets.rules.files import as_toml

    print(as_toml(_saved(open_store(store), version)), end="")


@app.command("list")
def list_(version: VersionOption = None, output: OutputOption = Output.TABLE, store: StoreOption = None) -> None:
    """List the rules, in the order in which they are tried."""
    from zebralog.cli.output import print_rows

    book = open_store(store).rules
    current, rules = book.current()
    if not current:
        say(f"There are no rules yet: {_HOW_TO_START}.")
    rules = rules if version is None else book.version(version)
    rows = [("ignore", number, None, True, f"url ~ {url}", None) for number, url in enumerate(rules.ignore, 1)]
    described = [
        (kind, number, rule.name, rule.enabled, ", ".join(rule.spelled_conditions), rule.spelled_result)
        for kind, listed in rules.by_kind.items()
        for number, rule in enumerate(listed, 1)
    ]
    print_rows(["kind", "number", "name", "enabled", "conditions", "result"], [*rows, *described], output)


@app.command()
def history(output: OutputOption = Output.TABLE, store: StoreOption = None) -> None:
    """List the versions of the rules, the latest first."""
    from zebralog.cli.output import print_rows

    opened = open_to_read(store)
    zone = ZoneInfo(opened.settings().timezone)
    rows = [
        (saved.version, datetime.fromisoformat(saved.saved).astimezone(zone).replace(microsecond=0), saved.note)
        for saved in opened.folder.rule_history()
    ]
    print_rows(["version", "saved", "note"], rows, output)


@app.command("test")
def try_(
    line: Annotated[str | None, Argument(metavar="[LINE]", help="A captured line, or - for standard input.")] = None,
    url: Annotated[str, Option("--url", metavar="URL", help="In place of a line: the path and query.")] = "",
    method: Annotated[str, Option(metavar="NAME", help="Default: POST with a body, else GET.")] = "",
    body: Annotated[str, Option(metavar="TEXT", help="The request's body.")] = "",
    content_type: Annotated[str, Option(metavar="TEXT", help="Its Content-Type header.")] = "",
    referrer: Annotated[str, Option("--referrer", "--referer", metavar="URL", help="Its Referer header.")] = "",
    user_agent: Annotated[str, Option(metavar="TEXT", help="Its User-Agent header.")] = "",
    cookie: Annotated[str, Option(metavar="TEXT", help="Its Cookie header.")] = "",
    file: Annotated[str | None, Option("--rules", metavar="FILE", help="Try this TOML file, without saving.")] = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Show what the rules make of one request, and why. Nothing is stored."""
    from zebralog.datasets.rules.files import read_rules
    from zebralog.datasets.rules.trial import captured_line, try_rules
    from zebralog.io.row_text import plain

    parts = url, method, body, content_type, referrer, user_agent, cookie
    if any(parts) if line else not url:
        raise UsageError("give either a captured line or --url", "for example: zebra rules test --url '/search?q=1'")
    sample = sys.stdin.buffer.read().decode(errors="backslashreplace") if line == "-" else line or captured_line(*parts)
    opened = open_store(store)
    trial = try_rules(
        read_rules(file) if file else _saved(opened), sample, opened.folder.masking_key(), opened.settings().secrets
    )
    if output is Output.JSON:
        print(json.dumps([asdict(trial)], ensure_ascii=False, default=plain))
    else:
        _print_trial(trial, output)


def _saved(store: Store, version: int | None = None) -> Rules:
    current, rules = store.rules.current()
    if not current:
        raise ZebraError("there are no rules yet", _HOW_TO_START, str(store.path))
    return rules if version is None else store.rules.version(version)


def _print_trial(trial: Trial, output: Output) -> None:
    from zebralog.cli.output import print_rows
    from zebralog.io.row_text import plain

    if trial.ignored_by:
        print(f"Ignored: the URL matches {printable(trial.ignored_by)}")
        return
    columns = trial.labels | {"rule": trial.rule, "body_error": trial.body_error} | trial.values | trial.stored
    values = [(name, None if value is None else str(plain(value))) for name, value in columns.items()]
    reasons = [(f"{each.kind} {each.number} {each.name or ''}".strip(), _why(each)) for each in trial.verdicts]
    if output is Output.CSV:
        print_rows(["name", "value"], values + reasons, output)
        return
    print_rows(["column", "value"], values, output)
    print()
    print_rows(["rule", "outcome"], reasons, output)


def _why(verdict: TrialOutcome) -> str:
    if verdict.outcome != "unmet":
        return {"later": "matches, but an earlier rule came first"}.get(verdict.outcome, verdict.outcome)
    return "; ".join(
        f"{miss.condition} does not match {miss.wanted}"
        if miss.is_pattern
        else f"{miss.condition} is {miss.found or 'absent'}, not {miss.wanted}"
        for miss in verdict.misses
    )
