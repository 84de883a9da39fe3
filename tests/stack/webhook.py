import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def listening(read=json.loads):
    """Yields an address, and the list that each notification posted to it is added to."""
    notifications = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            notifications.append(read(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", notifications
        finally:
            server.shutdown()
