"""A model server whose answers a test scripts. It streams in the chat completions format, and counts tokens."""

import json
import queue
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

USAGE = {"prompt_tokens": 1200, "completion_tokens": 34, "prompt_tokens_details": {"cached_tokens": 300}}


@dataclass
class Asked:
    purpose: str
    messages: list[dict[str, Any]]

    @property
    def last(self) -> str:
        return str(self.messages[-1]["content"])

    @property
    def follows_tool(self) -> bool:
        return bool(self.messages[-1]["role"] == "tool")


@dataclass
class Refusal:
    status: int
    message: str


Delta = dict[str, Any]
Answer = Iterable[Delta] | Refusal


def text(words: str) -> list[Delta]:
    return [{"content": words}]


def call(tool: str, /, **arguments: object) -> list[Delta]:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return [{"tool_calls": [{"index": 0, "id": "call_1", "function": function}]}]


def verdict(word: str, reason: str) -> list[Delta]:
    return text(json.dumps({"verdict": word, "reason": reason}))


class Pieces:
    """An answer that the test writes piece by piece."""

    def __init__(self) -> None:
        self.waiting: queue.Queue[Delta | None] = queue.Queue()

    def __iter__(self) -> Any:
        return iter(self.waiting.get, None)

    def write(self, words: str) -> None:
        self.waiting.put({"content": words})

    def end(self) -> None:
        self.waiting.put(None)


class Model:
    """Gives the agent the answers in `queued`, and answers everything else with `script`."""

    def __init__(self) -> None:
        self.queued: list[Answer] = []
        self.script: Callable[[Asked], Answer] = lambda asked: (
            verdict("done", "It is met.") if asked.purpose == "judge" else text("Understood.")
        )
        self.asked: list[Asked] = []
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                asked = Asked(self.headers["x-sedulo-purpose"], body["messages"])
                model.asked.append(asked)
                answer = model.queued.pop(0) if model.queued and asked.purpose == "main" else model.script(asked)
                self.send_response(answer.status if isinstance(answer, Refusal) else 200)
                self.end_headers()
                if isinstance(answer, Refusal):
                    self.wfile.write(json.dumps({"error": {"message": answer.message}}).encode())
                    return
                for delta in answer:
                    self.event({"choices": [{"delta": delta}]})
                self.event({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": USAGE})
                self.wfile.write(b"data: [DONE]\n\n")

            def event(self, data: object) -> None:
                self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

            def log_message(self, *_: object) -> None:
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.http.server_port}/v1"
        threading.Thread(target=self.http.serve_forever, args=[0.02], daemon=True).start()
