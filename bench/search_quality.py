"""Scores `search` on the Cranfield collection by nDCG@10: by words, by meaning, and fused."""

import argparse
import json
import math
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean
from xml.etree import ElementTree

from embeddings import embed, serving
from measure import BINARY, timed

DEPTH = 10

# A long document has several passages, and counts once.
PASSAGES = 30


def read_collection(folder: Path) -> tuple[dict[str, str], list[str], list[set[str]]]:
    """The documents by number, the queries, and the numbers of the documents that are relevant to each."""
    root = ElementTree.fromstring(f"<all>{(folder / 'cran.all.1400.xml').read_text()}</all>")
    documents = {doc.findtext("docno", "").strip(): doc.findtext("text", "").strip() for doc in root}
    queries = [top.findtext("title", "").strip() for top in ElementTree.parse(folder / "cran.qry.xml").getroot()]
    relevant = defaultdict(set)
    for line in (folder / "cranqrel.trec.txt").read_text().splitlines():
        # The judgements number the queries by position, and not as the queries' file does.
        position, _, document, grade = line.split()
        if int(grade) > 0:
            relevant[int(position) - 1].add(document)
    return documents, queries, [relevant[position] for position in range(len(queries))]


def by_stepkeep(folder: Path, queries: list[str], settings: dict[str, str], env: dict[str, str]) -> list[list[str]]:
    tool = {"type": "search", "name": "find", "root": "documents", "passages": PASSAGES, **settings}
    step = {"start": True, "for_each": "{{ input }}", "concurrency": 1, "tool": "find", "args": {"query": "{{ item }}"}}
    flow = {"apiVersion": "stepkeep/v1", "kind": "Flow", "spec": {"tools": [tool], "steps": {"find": step}}}
    (folder / "flow.yaml").write_text(json.dumps(flow))
    run = json.loads(timed([BINARY, "run", "flow.yaml", "--input", json.dumps(queries), "--json"], folder, env).output)
    return [list(dict.fromkeys(Path(passage["file"]).stem for passage in found)) for found in run["output"]]


def by_meaning(documents: dict[str, str], query: str) -> list[str]:
    wanted = embed(query)
    cosines = {number: sum(map(float.__mul__, wanted, embed(text))) for number, text in documents.items()}
    return sorted(cosines, key=lambda number: -cosines[number])


def ndcg(ranking: list[str], relevant: set[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(DEPTH)]
    found = sum(gain for gain, document in zip(gains, ranking, strict=False) if document in relevant)
    return found / sum(gains[: len(relevant)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collection", type=Path, help="has cran.all.1400.xml, cran.qry.xml and cranqrel.trec.txt")
    documents, queries, relevant = read_collection(parser.parse_args().collection)
    with tempfile.TemporaryDirectory() as scratch, serving() as url:
        folder = Path(scratch)
        (folder / "documents").mkdir()
        for number, text in documents.items():
            (folder / f"documents/{number}.txt").write_text(text)
        rankings = {
            "words": by_stepkeep(folder, queries, {}, {}),
            "meaning": [by_meaning(documents, query) for query in queries],
            "fused": by_stepkeep(folder, queries, {"embedding_model": "openai:minilm"}, {"OPENAI_BASE_URL": url}),
        }
    for name, ranked in rankings.items():
        print(f"{name}: {mean(map(ndcg, ranked, relevant)):.3f}")


if __name__ == "__main__":
    main()
