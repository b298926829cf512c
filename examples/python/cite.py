"""Ingests Tenure's own manual and prints the passages that bear on a question, each with its place.

python3 cite.py "How are rate limits counted?"
"""

import sys
from pathlib import Path

from tenure import Client

client = Client()
client.put_collection("manual")
pages = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
for run in [client.ingest_text("manual", document_id=page.name, text=page.read_text("utf-8")) for page in pages]:
    client.wait_for_result(run["id"])

for passage in client.build_context("manual", query=sys.argv[1])["passages"][:2]:
    cited = passage["citation"]
    print(f"[{cited['document_id']}, characters {cited['start']} to {cited['end']}]\n{passage['text'].strip()}\n")
