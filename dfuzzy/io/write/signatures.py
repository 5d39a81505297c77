"""What marks text and pictures as dfuzzy's, since they hold no model."""

import csv
import io
import re

MARK = "Made with dfuzzy"  # in a report's footer too
PLOT_METADATA = {"Creator": MARK}  # a key that PNG, SVG and PDF all take
_LAYERS = re.compile(
    r"label(,(membership|typicality|top_label|top_membership)_[0-9]+)*(,uncertainty)?"
)
_SELECTION_END = ["objective", "recommended", "notes"]


def header_line(names: list[str], separator: str) -> str:
    r"""A result's first line.

    Many tables end in `label`. Where no shares follow it, needless quotes tell ours from them.

    >>> header_line(["id", "label"], ",")
    'id,"label"\r\n'
    """
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerow(names)
    return re.sub(rf"label(?=({separator}uncertainty)?\r\n\Z)", '"label"', text.getvalue())


def is_our_table(start: str, separator: str) -> bool:
    """Whether text that starts so is a result, or the table of `dfuzzy select`."""
    names = next(csv.reader(io.StringIO(start, newline=""), delimiter=separator), [])
    if names[:1] == ["n_clusters"] and names[-3:] == _SELECTION_END:
        return True
    layers = ",".join(names[names.index("label") :]) if "label" in names[1:] else ""
    return bool(_LAYERS.fullmatch(layers)) and start.startswith(header_line(names, separator))
