"""Time against rows on `cells`, from the lines that speed.py prints: `plot.py LINES OUT.png`."""

import json
import sys

from matplotlib.figure import Figure

if __name__ == "__main__":
    curves = {}
    with open(sys.argv[1]) as lines:
        for row in map(json.loads, lines):
            if (
                row["case"] in ("cells", "tenfold", "nystrom", "faiss")
                and "workers" not in row["job"]
            ):
                curves.setdefault(row["job"].strip(), {}).setdefault(row["rows"], row["seconds"])
    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.subplots()
    for job, points in curves.items():
        style = "o-" if job.startswith("specclust") else "s--"
        axes.loglog(*zip(*sorted(points.items()), strict=True), style, label=job)
    axes.set(xlabel="rows", ylabel="seconds, whole process")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(sys.argv[2], dpi=110)
