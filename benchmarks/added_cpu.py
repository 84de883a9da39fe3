"""The CPU time that watching and delivering add: `python -m benchmarks.added_cpu REVISION`.

This tree and the git revision each compile in a process of their own, taking turns, so that both
meet the same noise. The time is that of every thread while a hook's own code runs, which includes
making the record, its spans and its counts, and delivering them, and that of the builder's
callbacks. It leaves out the wrappers themselves, the timers of passes and the noting of lines.
"""

import contextlib
import http.server
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

ROOT = Path(__file__).parents[1]
WORKER = Path(__file__).with_name("added_cpu_worker.py")
TURNS = {"five engines": 30, "ResNet": 15}


class Accepting(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def worker(tree):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    variables = os.environ | {"PYTHONPATH": str(tree), "OMP_NUM_THREADS": "1"}
    with subprocess.Popen([sys.executable, WORKER], cwd=tree, env=variables, **pipes) as process:

        def turn(model, destination):
            print(json.dumps([model, destination]), file=process.stdin, flush=True)
            return json.loads(next(line for line in process.stdout if line.startswith("{")))

        yield turn


def compare(model, route, destination, workers):
    turns = [[turn(model, destination) for turn in workers] for _ in range(TURNS[model] + 2)]
    before, now = zip(*turns[2:], strict=True)  # The first ones fill caches.
    assert before[-1]["spans"] == now[-1]["spans"], "the two trees record different phases"
    old, new = (statistics.median(turn["added"] for turn in each) for each in (before, now))
    ratio = statistics.median(b["added"] / a["added"] for a, b in zip(before, now, strict=True))
    whole = statistics.median(turn["whole"] for turn in now)
    print(
        f"| {model} | {route} | {now[-1]['spans']} | {whole:.2f} s | {old * 1000:.1f} ms "
        f"| {new * 1000:.1f} ms | {ratio:.2f} | {new / whole:.2%} |",
        flush=True,
    )


def main(revision):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Accepting)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        workers = [stack.enter_context(worker(tree)) for tree in (folder, ROOT)]
        files = {"directory": str(folder / "data")}
        routes = {"files": files, "OTLP": files | {"endpoint": f"127.0.0.1:{server.server_port}"}}
        print(f"| Model | Route | Spans | Compile | {revision} | Now | Ratio | Share |")
        for model in TURNS:
            for route, destination in routes.items():
                compare(model, route, destination, workers)


if __name__ == "__main__":
    main(*sys.argv[1:])
