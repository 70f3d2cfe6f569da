"""A gateway on loopback, before a real Trino or a scripted one, that can be told to misbehave."""

import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Gateway(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, answer):
        """`answer` takes the method, path, headers and body, and gives status, headers and body."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def forward(port, method, path, headers, body):
    """Pass a request on. The Host header stays, so Trino's links lead back to the gateway."""
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request(method, path, body or None, headers | {"Accept-Encoding": "identity"})
        response = connection.getresponse()
        return response.status, {}, response.read()
    finally:
        connection.close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, body = self.server.answer(
            self.command, self.path, dict(self.headers), sent
        )
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def do_DELETE(self):
        self.do_GET()

    def log_message(self, *_):
        pass
