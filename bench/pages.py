"""Put measured tables into the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def fill(page, name, text):
    """Print `text`, and put it between the page's ``<!-- name -->`` and ``<!-- end -->``."""
    print(text, flush=True)
    path, spot = DOCS / page, rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
    filled, count = re.compile(spot, re.S).subn(lambda _: text + "\n", path.read_text("utf-8"), 1)
    if not count:
        raise ValueError(f"{page} has no place for {name!r}")
    path.write_text(filled, "utf-8")
