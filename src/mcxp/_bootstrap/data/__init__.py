"""From a user's data and labels to samples: clean columns, each set with its design."""

from .design import Design, Urns
from .samples import Sample, Scheme, Table, read_tables
from .source import Source, check_arguments, explained, source

__all__ = [
    "Design",
    "Sample",
    "Scheme",
    "Source",
    "Table",
    "Urns",
    "check_arguments",
    "explained",
    "read_tables",
    "source",
]
