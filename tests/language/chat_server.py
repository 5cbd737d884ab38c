"""A server on this machine that speaks OpenAI's protocol, as well or as badly as it is told to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

#: Replies that never come, and that come a byte at a time.
SILENCE, TRICKLE = object(), object()


def completion(text, **more):
    message = {"role": "assistant", "content": text}
    return json.dumps({"choices": [{"message": message} | more]}).encode()


class Clock:
    """Stands in for the client's `time`, so that its waits take none."""

    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.requests.append({"path": self.path, "headers": self.headers, **body})
        reply = self.server.reply
        reply = reply(body["messages"][-1]["content"]) if callable(reply) else reply
        if reply is SILENCE:
            self.server.closing.wait()
            return
        with suppress(OSError):
            if reply is TRICKLE:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while not self.server.closing.wait(0.02):
                    self.wfile.write(b"a")
                return
            status, content, headers = reply if isinstance(reply, tuple) else (200, reply, {})
            if isinstance(content, int):
                status, content = content, b"{}"
            content = completion(content) if isinstance(content, str) else content
            self.send_response(status)
            for name, value in ({"Content-Length": len(content)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def serving(reply):
    """`reply` is an answer, a body, a status, (status, body, headers), or makes one of a prompt."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.reply, server.requests, server.closing = reply, [], threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.closing.set()
        server.shutdown()
        server.server_close()
