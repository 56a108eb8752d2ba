"""The read and write times as an SVG bar chart: Tarn beside the best peer of each workload."""

from __future__ import annotations

from scripts.benchmark.reads import Sample, best_peer

WIDTH, LABELS, BARS, ROW = 720, 130, 480, 36
COLOURS = {"Tarn": "#1f6feb", "best peer": "#9aa4b0"}


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="13" fill="{colour}"/>'


def draw(results: dict[str, dict[str, Sample]]) -> str:
    pairs = [(f"{name}, {state}", getattr(samples["tarn"], state), best_peer(samples, state))
             for state in ("cold", "warm") for name, samples in results.items()]
    shapes = [text(10, 22, "Time; shorter is better. Each pair has its own scale.")]
    for n, (name, colour) in enumerate(COLOURS.items()):
        shapes += [bar(470 + 90 * n, 11, 13, colour), text(488 + 90 * n, 22, name)]
    top = 44
    for label, own, peer in pairs:
        if own is None or peer is None:
            continue
        shapes.append(text(LABELS - 10, top + 18, label, "end"))
        for n, (seconds, colour) in enumerate(zip((own, peer), COLOURS.values())):
            width = BARS * seconds / max(own, peer)
            shapes += [bar(LABELS, top + 14 * n, width, colour),
                       text(LABELS + width + 6, top + 14 * n + 11, f"{seconds:.2f} s")]
        top += ROW
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" font-family="sans-serif" '
        'font-size="13" fill="#24292f">',
        f'<rect width="{WIDTH}" height="{top}" fill="white"/>', *shapes, "</svg>\n"])
