from pathlib import Path

from matplotlib.figure import Figure


def draw(ratios: dict[str, dict[str, float]], file: Path) -> None:
    """Draw one row of dots for each suite, with a dot for each of its loads."""
    figure = Figure(figsize=(7.5, 0.42 * len(ratios) + 1), layout="constrained")
    axes = figure.subplots()
    for row, values in enumerate(ratios.values()):
        heights = [row + (i * 0.618 % 1 - 0.5) * 0.5 for i in range(len(values))]
        axes.scatter(
            list(values.values()), heights, s=12, alpha=0.6, color="tab:blue", linewidths=0
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Time on the device, beside the CPU's. Left of 1 is faster.")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.invert_yaxis()
    figure.savefig(file, dpi=110)
