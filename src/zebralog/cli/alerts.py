"""`zebra alerts`."""

from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from zebralog.cli.options import (
    Output,
    OutputOption,
    ShownZoneOption,
    SinceOption,
    StoreOption,
    UntilOption,
    open_existing,
    open_to_read,
)
from zebralog.cli.text import printable, say, say_error

_RULES = ("name", "state", "dataset", "when", "since", "checked", "newest_row", "undelivered")
_EPISODES = ("name", "dataset", "start", "end", "ongoing", "values")
_NAMED = 3  # values in a table
_NO_RULES = "There are no alerts yet. Add a table such as [alerts.errors] to {file}: see docs/alerts.md."

app = Typer(no_args_is_help=True, help="Check, list and try the alerts in zebra.toml.", rich_markup_mode=None)


@app.command()
def check(store: StoreOption = None) -> None:
    """Check the alerts once, and send the messages and digests that are due, as from cron."""
    opened = open_existing(store)
    outcome = opened.check_alerts()
    for subject in outcome.subjects:
        print(printable(subject), flush=True)
    for fault in outcome.faults:
        say_error(fault)
    waiting = opened.undelivered()
    for each in waiting:
        reason = each["fault"] or "it waits for an earlier message"
        say(printable(f"Undelivered to {each['receiver'] or each['section']} ({reason}): {each['subject']}"))
    if not opened.settings().alerts and not opened.settings().digests:
        say(_NO_RULES.format(file=opened.folder.settings_file))
    if outcome.faults or waiting:
        raise Exit(1)


@app.command("list")
def list_(
    since: Annotated[str, Option(metavar="TIME", help="Show the history from this time.")] = "7d",
    timezone: ShownZoneOption = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Show each alert's state, when it has fired, and the messages that are undelivered."""
    opened = open_to_read(store)
    rules, waiting = opened.alerts(timezone=timezone), opened.undelivered(timezone=timezone)
    history = opened.alert_history(since=since, timezone=timezone)
    if output is Output.JSON:
        for rule in rules:
            rule["history"] = [each for each in history if each["name"] == rule["name"]]
            rule["messages"] = [each for each in waiting if each["section"] == f"alerts.{rule['name']}"]
    if output is not Output.TABLE:
        _print(rules, [*rules[0]] if rules else _RULES, output)
        return
    if rules:
        _print(rules, _RULES, output)
    else:
        say(_NO_RULES.format(file=opened.folder.settings_file))
    if history:
        print("\nHistory")
        _print_episodes(history, output)
    if waiting:
        print("\nUndelivered")
        _print(waiting, [*waiting[0]], output)
    for fault in filter(None, (rule["fault"] for rule in rules)):
        say("\n".join(map(printable, fault.split("\n"))))


@app.command("test")
def try_out(
    names: Annotated[list[str] | None, Argument(metavar="[NAME...]", help="Default: every alert.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    send: Annotated[bool, Option("--send/--no-send", help="Whether each receiver gets a sample.")] = True,
    timezone: ShownZoneOption = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Send a sample message, and show when the alerts would have fired in the last week of stored rows."""
    opened = open_to_read(store)
    trial = opened.test_alerts(*names or (), since=since, until=until, send=send, timezone=timezone)
    if trial.episodes or output is not Output.TABLE:
        _print_episodes(trial.episodes, output)
    for line in [*trial.notes, *(f"Sent a sample to {receiver}." for receiver in trial.sent)]:
        say(printable(line))
    if not opened.settings().alerts:
        say(_NO_RULES.format(file=opened.folder.settings_file))
    for fault in trial.faults:
        say_error(fault)
    if trial.faults:
        raise Exit(1)


def _print_episodes(episodes: list[dict[str, Any]], output: Output) -> None:
    if output is Output.TABLE:
        episodes = [each | {"values": _abridged(each["values"])} for each in episodes]
    _print(episodes, [*episodes[0]] if episodes and output is Output.JSON else _EPISODES, output)


def _abridged(values: list[dict[str, Any]]) -> str:
    def said(value: dict[str, Any]) -> str:
        numbers = {name: f"{n:,.3f}".rstrip("0").rstrip(".") for name, n in value["measures"].items() if n is not None}
        return " ".join(f"{name}={text}" for name, text in [*value["where"].items(), *numbers.items()])

    rest = len(values) - _NAMED
    named = "; ".join(map(said, values[:_NAMED]))
    return f"{named}; and {rest:,} more" if rest > 0 else named


def _print(records: list[dict[str, Any]], columns: Sequence[str], output: Output) -> None:
    from zebralog.cli.output import print_rows

    print_rows(columns, [[record[name] for name in columns] for record in records], output)
