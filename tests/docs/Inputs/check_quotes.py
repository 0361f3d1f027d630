"""Checks that a page's code blocks are in the files that their fences name, as in ```cpp a.cc.

The lines must come in order. Indentation is ignored, and … stands for what is left out.
"""

import re
import sys
from pathlib import Path


def main(page: str) -> None:
    blocks = re.findall(r"^```\w+ (\S+)\n(.*?)^```", Path(page).read_text("utf-8"), re.M | re.S)
    for name, block in blocks:
        remaining = iter(Path(name).read_text("utf-8").splitlines())
        for quote in block.splitlines():
            parts = (re.escape(" ".join(part.split())) for part in quote.split("…"))
            pattern = re.compile(".*".join(parts))
            if not any(pattern.search(" ".join(line.split())) for line in remaining):
                sys.exit(f"{page} quotes a line that is not in {name}, or not in order:\n{quote}")
    print(f"{len(blocks)} blocks match")


if __name__ == "__main__":
    main(sys.argv[1])
