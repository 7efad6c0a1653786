"""Work with pyarrow that gets a process of its own: `python file_probes.py NAME ARGUMENT...`."""

import json
import math
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def convert(output: str, *texts: str) -> None:
    """Save lines of text as rows with an id, in the format that the output's name says."""
    lines = [line for text in texts for line in Path(text).read_text("utf-8").splitlines()]
    table = pa.table({"id": range(len(lines)), "text": lines})
    if output.endswith(".parquet"):
        pq.write_table(table, output)
    elif output.endswith(".csv"):
        from pyarrow import csv

        csv.write_csv(table, output)
    else:
        Path(output).write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))


def kenlm_filter(path: str, folder: str, max_loss: str, output: str) -> None:
    import kenlm

    model, limit = kenlm.Model(path), float(max_loss) / math.log(10)
    Path(output).mkdir(exist_ok=True)
    for shard in sorted(Path(folder).glob("*.parquet")):
        table = pq.read_table(shard)
        texts = table["text"].to_pylist()
        keep = [-model.score(text) / (text.count(" ") + 2) <= limit for text in texts]
        pq.write_table(table.filter(keep), Path(output, shard.name))


def rows(folder: str) -> None:
    print(sum(pq.read_metadata(shard).num_rows for shard in Path(folder).glob("*.parquet")))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
