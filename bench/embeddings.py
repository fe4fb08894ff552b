"""all-MiniLM-L6-v2 behind OpenAI's embeddings route. It needs onnxruntime, tokenizers 1 and huggingface_hub."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

from huggingface_hub import hf_hub_download  # type: ignore[import-not-found]
from onnxruntime import InferenceSession  # type: ignore[import-not-found]
from tokenizers import Tokenizer, Truncation  # type: ignore[import-not-found]

MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256

SESSION = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
SETTINGS = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
SETTINGS.padding, SETTINGS.truncation = None, Truncation(max_length=MAX_TOKENS)
TOKENIZER = SETTINGS.compile()


@cache
def embed(text: str) -> list[float]:
    """The mean of its tokens' vectors, at length one."""
    tokens = TOKENIZER.encode(text)
    inputs = {"input_ids": [tokens.ids], "attention_mask": [tokens.attention_mask], "token_type_ids": [tokens.type_ids]}
    mean = SESSION.run(None, inputs)[0][0].mean(axis=0)
    return [float(number) for number in mean / (mean @ mean) ** 0.5]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        data = [{"index": at, "embedding": embed(text)} for at, text in enumerate(texts)]
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"data": data}).encode())


@contextmanager
def serving() -> Iterator[str]:
    """Gives its base URL."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
