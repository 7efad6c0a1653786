"""From files and strings to batches of records: lines, table cells or JSON fields."""
