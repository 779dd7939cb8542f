"""Writes the table and the chart into the manual."""

import math
import re
from html import escape

from tests.benchmarks.measure import format_rounded
from tests.support.programs import ROOT

TABLE_HEADER = "| | Bare agent | Broker | Gain | Target |\n|---|--:|--:|--:|--:|"
_ROW, _LEFT, _RIGHT, _PER_DOUBLING = 22, 380, 60, 64


def format_row(row):
    return f"| {' | '.join(row.format_cells())} |"


def update_manual(rows):
    """Leaves out the times that have neither a comparison nor a target."""
    rows = [row for row in rows if row.bare or row.target or row.unit == "MB"]
    page = ROOT / "docs" / "performance.md"
    table = "\n".join([TABLE_HEADER, *map(format_row, rows)]) + "\n"
    page.write_text(re.sub(r"(?m)(^\|.*\n)+", lambda _: table, page.read_text(), count=1))
    (ROOT / "docs" / "images" / "gains.svg").write_text(render_chart(rows))


def render_chart(rows):
    gains = sorted(((row.bare / row.broker, row.name) for row in rows if row.bare), reverse=True)
    doublings = math.ceil(math.log2(gains[0][0]))
    width, height = _LEFT + doublings * _PER_DOUBLING + _RIGHT, _ROW * (len(gains) + 3)
    shapes = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        '<text x="12" y="22" font-weight="bold">Gain over the bare agent (log scale)</text>',
    ]
    for step in range(doublings + 1):
        x = _LEFT + step * _PER_DOUBLING
        shapes.append(f'<path d="M{x} {_ROW * 1.6}V{height - _ROW}" stroke="#ddd"/>')
        shapes.append(f'<text x="{x}" y="{height - 7}" text-anchor="middle">{2**step}x</text>')
    for index, (gain, name) in enumerate(gains):
        y, length = _ROW * (index + 2), round(max(math.log2(gain), 0) * _PER_DOUBLING)
        label = escape(name.replace("`", ""))
        shapes += [
            f'<text x="{_LEFT - 8}" y="{y + 9}" text-anchor="end">{label}</text>',
            f'<rect x="{_LEFT}" y="{y - 3}" width="{length}" height="15" fill="#3b6fd4"/>',
            f'<text x="{_LEFT + length + 5}" y="{y + 9}">{format_rounded(gain)}x</text>',
        ]
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])
