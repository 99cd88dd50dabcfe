"""Parses a report's tables and HTML."""

from html.parser import HTMLParser

from adjustedwalk.cli.formatting import render_text
from adjustedwalk.cli.report.document import Table


def parse_table(report, caption):
    """Return the table whose caption starts with `caption`, as {(heading, row): {column: cell}}."""
    blocks = (block for section in report.sections for block in section.blocks)
    table = next(block for block in blocks if isinstance(block, Table) and block.caption.startswith(caption))
    cells, heading = {}, None
    for row in ([render_text(cell).replace("\u00a0", " ") for cell in row] for row in table.rows):
        if len(row) == 1:
            heading = row[0]
        else:
            cells[heading, row[0]] = dict(zip(table.header, row, strict=True))
    return cells


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data
