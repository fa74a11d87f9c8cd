"""Takes the segments of an archive away: as tables, clips, data sets, sequences or a page."""

from cliptell.archive.export.formats import export
from cliptell.archive.export.job import Exported

__all__ = ["Exported", "export"]
