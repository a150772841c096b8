"""Renewing the tables in docs/performance.md, and its plot."""

import re
from pathlib import Path

import matplotlib
from _measure import Row
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs/performance.md"
PLOTTED = ("native", "lowered", "durable", "imported", "agents", "hosted_chat", "temporal")

_HEAD = "| Work | Harnest | Peer | Ratio | Target |\n|---|--:|---|--:|---|\n"
_MET, _MISSED, _OTHER = "#2b7bba", "#d1495b", "#9aa5b1"


def publish(tables: dict[str, list[Row]]) -> None:
    text = PAGE.read_text()
    for name, rows in tables.items():
        table = _HEAD + "".join(f"| {' | '.join(row.cells())} |\n" for row in rows)
        before, _, after = re.split(
            rf"(?<=<!-- {name} -->\n)(.*)(?=<!-- /{name} )", text, flags=re.S
        )
        text = before + table + after
    PAGE.write_text(text)
    if tables.keys() >= set(PLOTTED):
        plot([row for name in PLOTTED for row in tables[name] if row.target])


def plot(rows: list[Row]) -> None:
    figure = Figure(figsize=(9, 0.3 * len(rows) + 1), layout="constrained")
    axes, places = figure.subplots(), range(len(rows))
    colours = [_MISSED if row.is_missed else _MET for row in rows]
    axes.axvline(1, color=_OTHER, linewidth=1, zorder=0.8)
    axes.scatter([row.target for row in rows], places, 160, "black", "|", label="target")
    axes.scatter([row.ratio for row in rows], places, 40, colours, zorder=3, label="measured")
    for place, row in enumerate(rows):
        side = 1 if row.is_missed else -1
        where = {"xytext": (8 * side, 0), "textcoords": "offset points", "va": "center"}
        label = f"{row.ratio:.{2 if row.ratio > 0.2 else 3}f}"
        axes.annotate(label, (row.ratio, place), ha="left" if side > 0 else "right", **where)
    axes.set_yticks(places, [f"{row.work} / {row.peer}".replace("`", "") for row in rows])
    axes.set(xscale="log", xlim=(0.02, 3), ylim=(len(rows) - 0.5, -0.5))
    axes.set_xticks(ticks := [0.03, 0.1, 0.3, 1, 3], map(str, ticks))
    axes.set_xlabel("Harnest's cost over its peer's (less is better)")
    axes.grid(axis="y", color="#e5e8eb")
    axes.set_axisbelow(True)
    axes.legend(loc="lower left")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "harnest"}):
        figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None})
