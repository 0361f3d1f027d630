"""The results of all parts, as a Markdown table and a log of the failures.

Each change is written at once, so a run that is killed leaves what it had, and shows what it lacks.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

_MOST_NOTES = 30
_NOTE_LENGTH = 200


@dataclass
class Row:
    # "ok", "FAILED", "INCOMPLETE" until it has run to its end, or "skipped" on the stand-in.
    verdict: str
    detail: str
    cells: dict[str, str] = field(default_factory=dict)


def _gist(log: str) -> str:
    """The sanitizer's first report, Python's exception, or else the last line."""
    reports = re.findall(r"^=+ (?!COMPUTE-SANITIZER|\w+ SUMMARY: 0 |Target app)(\S.*)", log, re.M)
    exceptions = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", log, re.M)
    lines = [line for line in log.splitlines() if line.strip() and not line.startswith("=====")]
    return str([*reports[:1], *exceptions[-1:], *lines[-1:], "no output"][0])[:_NOTE_LENGTH]


def markdown(lines: list[list[str]]) -> str:
    """The first line is the heading."""
    lines = [[cell.replace("|", "\\|") for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


class Table:
    def __init__(self, heading: str, folder: Path, names: list[str]) -> None:
        self._heading, self._folder = heading, folder
        self._rows = dict.fromkeys(names, Row("INCOMPLETE", "not reached"))
        self._sections: list[str] = []
        self._failures: list[tuple[str, str]] = []
        self._write("results.log", "")
        self._save()

    def __setitem__(self, name: str, row: Row) -> None:
        self._rows[name] = row
        self._save()

    def append(self, text: str) -> None:
        """Below the table."""
        self._sections.append(text)
        self._save()

    def explain(self, subject: str, log: str) -> None:
        """Notes why something failed."""
        self._failures.append((subject, log))
        self._write("results.log", "".join(f"## {s}\n{text}\n\n" for s, text in self._failures))
        self._save()

    def fail(self, names: list[str], log: str) -> None:
        self._rows |= dict.fromkeys(names, Row("FAILED", "see below"))
        self.explain(", ".join(names), log)

    def is_success(self) -> bool:
        return all(row.verdict in ("ok", "skipped") for row in self._rows.values())

    def text(self) -> str:
        columns = list(dict.fromkeys(c for row in self._rows.values() for c in row.cells))
        lines = [["", "Result", *columns]]
        for name, row in self._rows.items():
            cells = (row.cells.get(column, "") for column in columns)
            lines.append([name, f"{row.verdict}: {row.detail}", *cells])
        notes = [f"- {subject}: {_gist(log)}" for subject, log in self._failures[:_MOST_NOTES]]
        if notes:
            notes.append(f"- results.log has the output of all {len(self._failures)} of these.")
        blocks = [self._heading, markdown(lines), "\n".join(notes), *self._sections]
        return "\n\n".join(filter(None, blocks))

    def _save(self) -> None:
        self._write("results.md", self.text() + "\n")

    def _write(self, name: str, text: str) -> None:
        part = self._folder / f"{name}.part"
        part.write_text(text, encoding="utf-8")
        part.replace(self._folder / name)
