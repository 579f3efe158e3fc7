"""Serves sentence embeddings over HTTP, from one model that all threads share.

curl localhost:8000/embed -H 'Content-Type: application/json' -d '{"texts": ["A candle burns"]}'
"""

import argparse
import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Annotated, Any

import torch
import torch.nn.functional as F
import uvicorn
from fastapi import Body, FastAPI
from transformers import AutoModel, AutoTokenizer

import torch_wick

MOST_TEXTS, MOST_TOKENS = 64, 256


class Embedder:
    def __init__(self, name: str, device: str) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        model: Any = AutoModel.from_pretrained(name)
        self._model, self._device = model.eval().to(device), device

    @torch.inference_mode()
    def __call__(self, texts: list[str]) -> list[list[float]]:
        # Fewer lengths need fewer plans.
        tokens = self._tokenizer(
            texts,
            padding=True,
            pad_to_multiple_of=8,
            truncation=True,
            max_length=MOST_TOKENS,
            return_tensors="pt",
        ).to(self._device)
        states = self._model(**tokens).last_hidden_state
        total = (states * tokens["attention_mask"].unsqueeze(-1)).sum(1)
        # The request ends with a host read, so its errors are raised here.
        return F.normalize(total).tolist()


def make_app(name: str, workers: int, threads: int) -> FastAPI:
    embedder = Embedder(name, "wick")
    # The framework's own pool has 40 threads, which would only take turns on the cores.
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads,))

    def warm_up() -> None:
        with torch_wick.options(compile="always"):
            for texts in (["short"], ["short", "a text that is longer " * 4]):
                embedder(texts)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with pool:
            await asyncio.wrap_future(pool.submit(warm_up))
            yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/embed")
    async def embed(
        texts: Annotated[list[str], Body(embed=True, min_length=1, max_length=MOST_TEXTS)],
    ) -> dict[str, list[list[float]]]:
        return {"embeddings": await asyncio.wrap_future(pool.submit(embedder, texts))}

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a hub name or a folder"
    )
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument(
        "--workers", type=int, default=torch.get_num_threads(), help="requests at once"
    )
    parser.add_argument("--threads", type=int, default=1, help="for each request")
    options = parser.parse_args()
    uvicorn.run(make_app(options.model, options.workers, options.threads), port=options.port)


if __name__ == "__main__":
    main()
