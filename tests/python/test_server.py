"""The example server, under load from concurrent clients."""

import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import torch
import uvicorn

import embedding_server
import torch_wick
from oracle import assert_same

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ("a", "candle", "burns", "while", "the", "naïve", "moth", "circles", "灯", "<b>", "?")
CLIENTS, REQUESTS = 8, 64


@pytest.fixture
def client(default_threads):
    app = embedding_server.make_app(MODEL, workers=4, threads=1)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        address = "http://{}:{}".format(*listener.getsockname())
        with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
            yield client
        server.should_exit = True
        serving.join()


def test_every_answer_is_eagers(client):
    draw = random.Random(0)
    requests = [
        [" ".join(draw.choices(WORDS, k=draw.randrange(30))) for _ in range(draw.randint(1, 3))]
        for _ in range(REQUESTS)
    ]
    requests[5] = ["moth " * 1000]

    def post(texts):
        return client.post("/embed", json={"texts": texts})

    with ThreadPoolExecutor(CLIENTS) as pool:
        answers = list(pool.map(post, requests))
    assert post([]).status_code == 422
    eager = embedding_server.Embedder(MODEL, "cpu")
    for texts, answer in zip(requests, answers, strict=True):
        assert_same(torch.tensor(answer.json()["embeddings"]), torch.tensor(eager(texts)))
    counts = torch_wick.metrics()
    assert counts["kernel_launches"] > REQUESTS
    assert not counts["fallbacks"]
