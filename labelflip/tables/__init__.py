"""From a file or a frame to a typed table, and back to a corrected file."""

from labelflip.tables.read import table_from_frame
from labelflip.tables.write import corrected_table

__all__ = ["corrected_table", "table_from_frame"]
