"""From files and strings to records (lines, table cells, JSON fields), and back to files.

Sources      `sources` chooses a reader for each file, and `folders` finds a folder's files. Every
             reader gives `batches`, and hands a row that it cannot read to `bad_rows`.
Text files   `decoding` gives chunks of lines. `tables` reads them as CSV, and `json_records` as
             JSON. `fields` finds a field by its name.
Arrow        `parquet` reads files and `frames` reads columns, both through `arrow`.
             `parquet_rows` carries whole rows from input to output.
Writing      `writing` writes records as their source has them, and `reports` writes results.
Dask         `cluster` shares files among the workers of a cluster.
"""
