"""The closing table of `horde replay`."""

from collections import Counter

from rich import box
from rich.table import Table
from rich.text import Text

from horde.logs.replay import Replay
from horde.logs.scores import Answer, ranked
from horde_api.report.figures import amount, times
from horde_api.report.terminal import plain_console, print_notes


def print_scores(replay: Replay, limit: int) -> None:
    """Print up to `limit` questions, taken from both ends of the ranking; with 0, all."""
    console = plain_console()
    scored = ranked(replay.answers)
    unscored = [answer for answer in replay.answers if answer.whole.ratio is None]
    console.print(_table(scored, unscored, limit or len(replay.answers)))
    console.print()
    for line in _summary(replay):
        console.print(line, soft_wrap=True)
    print_notes(console, replay.notes)


def _summary(replay: Replay) -> list[str]:
    scores = [answer.whole for answer in replay.answers]
    frozen = all(answer.fields["status"] == "frozen" for answer in replay.answers)
    did = "frozen questions were scored on" if frozen and scores else "questions learned from"
    lines = [
        f"{len(scores):,} {did} {replay.frames:,} frames at "
        f"{replay.rate_hz:g} Hz. Errors are RMS, against the returns that followed."
    ]
    if known := [score.ratio for score in scores if score.ratio is not None]:
        lines.append(
            f"{sum(ratio < 1 for ratio in known):,} of {len(known):,} beat both guesses (score "
            'under 1): the best constant, and "the signal stays as it is".'
        )
    kinds = Counter(answer.trust(answer.whole).kind for answer in replay.answers)
    if kinds["imagined"]:
        lines.append(f"Partly imagined: {kinds['imagined']:,}, which lead where the robot was not.")
    if kinds["guess"]:
        lines.append(f"Only a guess: {kinds['guess']:,}, for which no figure is given or counted.")
    if unscored := sum(score.ratio is None for score in scores) - kinds["guess"]:
        lines.append(
            f"No score for {unscored:,}: too few returns were seen, or only in a corner of the "
            "recording, or a trivial guess was perfect."
        )
    if diverged := sum(answer.fields["status"] == "diverged" for answer in replay.answers):
        lines.append(f"{diverged:,} diverged.")
    return lines


def _table(scored: list[Answer], unscored: list[Answer], limit: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("question", overflow="fold")
    for title in ("error", "constant", "as it is", "score", "2nd half"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("", overflow="fold")
    rest = min(len(unscored), max(limit - len(scored), limit // 6))
    room = limit - rest
    best, worst = (len(scored), 0) if len(scored) <= room else (room - room // 3, room // 3)
    for shown, hidden in (
        (scored[:best], len(scored) - best - worst),
        (scored[len(scored) - worst :], 0),
        (unscored[:rest], len(unscored) - rest),
    ):
        for answer in shown:
            table.add_row(*_cells(answer))
        if hidden:
            table.add_row(f"... {hidden:,} more (see --rows)", style="dim")
    return table


def _cells(answer: Answer) -> list[Text]:
    whole, late = answer.whole, answer.late
    errors = [Text(amount(error)) for error in (whole.error, whole.constant, whole.stays)]
    ratios = [
        Text(times(score.ratio), "green" if score.learned else "red" if score.ratio else "")
        for score in (whole, late)
    ]
    remark = answer.remark(whole)
    if whole.ratio is not None and late.ratio is None:
        remark = f"2nd half: {answer.remark(late)}"
    return [Text(answer.name), *errors, *ratios, Text(remark, "dim")]
