"""The rules, read from the page that states them."""

import re
import textwrap
from functools import cache
from pathlib import Path

_RULE = re.compile(r"^- \*\*([A-Z]\d+)\*\* (.*(?:\n +\S.*)*)", re.MULTILINE)


@cache
def rules() -> dict[str, str]:
    """By id, in the page's order, each rule's text as Markdown."""
    package = Path(__file__).parent
    page = package / "semantics.md"  # Put here when a wheel is built.
    if not page.exists():
        page = package.parents[1] / "docs" / "semantics.md"
    found = _RULE.findall(page.read_text(encoding="utf-8"))
    return {rule: textwrap.dedent(f"  {text}") for rule, text in found}
