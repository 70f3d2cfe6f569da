"""An HTTP server on loopback that stands for an alert receiver and a heartbeat monitor."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cr3t-token"


class Receiver(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages: list[dict] = []
        self.pings: list[str] = []
        self.is_up = True
        self.longest = 100_000
        """It refuses a longer message, as chat services do."""
        self.refuses = lambda message: False
        self.delay = 0.0
        self.body = b""
        self.requests: list[dict] = []
        """All that it was sent, taken or not."""
        self.answering = threading.Event()
        self.answering.set()
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"
        self.ping_url = f"http://127.0.0.1:{self.server_port}/ping/{SECRET}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.answering.set()
        self.shutdown()
        self.server_close()

    @property
    def titles(self) -> list[str]:
        return [message["title"] for message in self.messages]

    @property
    def kinds(self) -> list[str]:
        return [title.partition("] ")[2].partition(":")[0] for title in self.titles]


class _Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(message)
        self.server.answering.wait()
        time.sleep(self.server.delay)
        fits = len(message.get("message", "")) <= self.server.longest
        fits = fits and not self.server.refuses(message)
        if self.server.is_up and fits:
            self.server.messages.append(message | {"at": time.time()})
        self._answer(fits)

    def do_GET(self) -> None:
        self.server.pings.append(self.path)
        self._answer()

    def _answer(self, fits: bool = True) -> None:
        self.send_response((200 if fits else 400) if self.server.is_up else 503)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_: object) -> None:
        pass
