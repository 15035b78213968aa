import argparse
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median


def _summarize(ratios: dict[str, float]) -> None:
    groups: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, ratio in ratios.items():
        if ": " in name:
            groups[name.partition(": ")[0]][name] = ratio
    for title, group in (groups | {"all": ratios}).items():
        worst = sorted(group, key=group.__getitem__, reverse=True)[:5]
        print(
            f"{title} ({len(group)}): geometric mean {geometric_mean(group.values()):.2f}, "
            f"median {median(group.values()):.2f}, worst "
            + ", ".join(f"{group[name]:.2f} ({name.rpartition(': ')[2]})" for name in worst)
        )


def main() -> None:
    # Not at the top: the processes that measure the CPU's memory import this module too.
    import openreg
    from benchmarks import allocator, chart, suites

    compared = suites.TIMED | suites.OTHERS
    reports = {"allocator": allocator.time_allocation, "flat": allocator.watch_sanitizer}
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    names = [*compared, *reports]
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(names)}; default: all of them")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the timed suites' ratios")
    parser.add_argument("--soak", type=float, metavar="SECONDS", help="run only the soak")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"no such suite: {', '.join(unknown)}. Choose from {', '.join(names)}.")
    openreg.set_fallback_policy("error")
    if arguments.soak:
        return allocator.soak(arguments.soak)

    all_ratios: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for suite in arguments.suites or names:
        print(f"\n{suite}")
        if suite in reports:
            reports[suite]()
            continue
        for name, result in compared[suite]():
            print(result.row(name), flush=True)
            all_ratios[suite][name] = result.ratio
        _summarize(all_ratios[suite])
    if arguments.chart:
        chart.draw({n: r for n, r in all_ratios.items() if n in suites.TIMED}, arguments.chart)


if __name__ == "__main__":
    main()
