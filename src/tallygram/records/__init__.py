"""From files and strings to records: lines, table cells, JSON fields or Arrow columns."""
