"""A webhook and a mail server on loopback, which keep what they are sent and can be taken down."""

import json
import socket
import time
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from aiosmtpd.controller import Controller


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return found


class Webhook:
    """It keeps a request only if `status` is 200. While `is_answering` is clear, it hangs."""

    def __init__(self):
        self.got, self.paths, self.status, self.reply, self.is_answering = [], [], 200, b"ok", Event()
        self.is_answering.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.paths.append(self.path)
                if not hook.is_answering.is_set():
                    hook.is_answering.wait()
                    return
                if (status := hook.status) == 200:
                    hook.got.append(body)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(hook.reply)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"json://{self.address}/hook?rto=600"

    @property
    def subjects(self):
        return [body["title"] for body in self.got]

    def __enter__(self):
        Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_answering.set()
        self._server.shutdown()
        self._server.server_close()


class MailServer:
    def __init__(self):
        self.got, self._controller = [], None
        self._reserved = socket.socket()  # bound, so that the port stays ours while the server is down
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self.url = f"mailto://127.0.0.1:{self.port}?from=zebra@example.org&to=ops@example.org"

    async def handle_DATA(self, server, session, envelope):
        if "gone@example.org" in envelope.rcpt_tos:
            return "550 No such user"
        self.got.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    @property
    def subjects(self):
        return [str(mail["Subject"]) for mail in self.got]

    def start(self):
        self._controller = Controller(self, "127.0.0.1", self.port, ready_timeout=120, server_hostname="localhost")
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
        self._controller = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._reserved.close()
