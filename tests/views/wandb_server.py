"""As much of a W&B server as the real library needs to start, resume and finish a run, on loopback."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WandbServer(ThreadingHTTPServer):
    def __init__(self, refuses=False):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refuses = refuses
        self.stalls = False  # whether history is left without an answer
        self.closing = threading.Event()
        self.names, self.history, self.summary, self.uploads = set(), [], {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The library hangs up on requests that it no longer needs."""

    def answer(self, operation, variables):
        if operation == "UpsertBucket":
            name = variables.get("name") or variables["id"]
            self.names.add(name)
            project = {"name": variables.get("project") or "rl-cli", "entity": {"name": "team"}}
            return {"upsertBucket": {"bucket": {"id": name, "name": name, "project": project}}}
        if operation == "RunResumeStatus" and variables["name"] in self.names:
            bucket = {
                "name": variables["name"],
                "config": "{}",
                "wandbConfig": '{"t": 1}',
                "summaryMetrics": json.dumps(self.summary),
                "historyLineCount": len(self.history),
                "historyTail": json.dumps([*map(json.dumps, self.history[-1:])]),
                "eventsLineCount": 0,
                "eventsTail": "[]",
                "logLineCount": 0,
            }
            return {"model": {"bucket": bucket}}
        if operation == "CreateRunFiles":
            files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
            return {"createRunFiles": {"files": files, "uploadHeaders": []}}
        # Every artifact is taken to be here already.
        artifact = {"id": "artifact", "state": "COMMITTED", "artifactSequence": {}}
        return {"viewer": {"id": "user"}, "project": None, "createArtifact": {"artifact": artifact}}

    def take(self, files):
        if self.stalls:
            self.closing.wait()
        self.history += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", ()))
        for line in files.get("wandb-summary.json", {}).get("content", ()):
            self.summary = json.loads(line)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        if self.path.endswith("file_stream"):
            self.server.take(request.get("files", {}))
            answer = {}
        else:
            answer = {"data": self.server.answer(request.get("operationName"), request.get("variables"))}
        self.reply(answer)

    def do_PUT(self):
        self.server.uploads.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.reply({})

    def reply(self, answer):
        content = json.dumps(answer).encode()
        self.send_response(401 if self.server.refuses else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
