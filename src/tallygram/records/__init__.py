"""From files and strings to records: lines, table cells, JSON fields or Arrow columns.

Sources      `sources` chooses a reader for each file, and `folders` finds a folder's files. Every
             reader gives `batches`, and hands a row that it cannot read to `bad_rows`.
Text files   `decoding` gives chunks of lines. `tables` reads CSV, once `layouts` has found its
             header, and `json_lines` and `json_arrays` read JSON. `table_scanner` and
             `json_scanner` are their quick paths. `fields` finds a field by its name.
Arrow        `parquet` reads files and `frames` reads columns, both through `arrow`. Like the
             scanners, they keep their strings `packed`.
Writing      `pieces` makes a batch's part of an output, and `writing` joins the parts.
"""
