"""A written report, as a parser reads it."""

import re
from html.parser import HTMLParser

from audit_assets.report.page import write_report


class Page(HTMLParser):
    """What a parser makes of the file."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes, self._words = html, [], [], []
        self.feed(re.sub(r"<style>.*?</style>", "", html, count=1, flags=re.DOTALL))
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self._words.append(data)


def read_report(workspace, now=None):
    path = workspace.root / "report.html"
    write_report(workspace.data, workspace.project, now or workspace.clock(), path)
    return Page(path.read_text(encoding="utf-8"))
