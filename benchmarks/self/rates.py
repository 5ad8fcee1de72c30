"""Error rates with their intervals, as Markdown."""

from scipy.stats import beta


def rate(hits, trials, independent=None):
    """A share with its 95% Clopper-Pearson interval, on `independent` trials where they overlap."""
    count = min(trials, independent or trials)
    scaled = hits * count / trials
    low = beta.ppf(0.025, scaled, count - scaled + 1) if hits else 0
    high = beta.ppf(0.975, scaled + 1, count - scaled) if hits < trials else 1
    return f"{100 * hits / trials:.1f}% ({100 * low:.0f}-{100 * high:.0f})"


def print_table(headers, rows):
    for cells in (headers, ["---"] * len(headers), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print()
