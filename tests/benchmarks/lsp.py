"""The language server, through a minimal client."""

import subprocess

from acp_server.jsonrpc.codec import decode, encode
from tests.benchmarks.measure import Row, compute_medians, create_environment, measure_milliseconds
from tests.support.programs import BROKER


class LeanLspClient:
    def __init__(self, process):
        self._process = process

    def send(self, method, params, **request_id):
        body = encode({"jsonrpc": "2.0", "method": method, "params": params, **request_id})
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def receive(self):
        length = int(self._process.stdout.readline().split()[1])
        while self._process.stdout.readline().strip():
            pass
        return decode(self._process.stdout.read(length))

    def request(self, method, **params):
        self.send(method, params, id=1)
        return self.receive()["result"]


def benchmark_lsp():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        create_environment() as environment,
        subprocess.Popen(
            [BROKER, "lsp"], env=environment.env, cwd=environment.project, **pipes
        ) as process,
    ):
        client = LeanLspClient(process)
        client.request("initialize", capabilities={}, rootUri=environment.project.as_uri())
        for lines in (2000, 20_000):
            yield from measure_file(client, (environment.project / f"{lines}.py").as_uri(), lines)


def measure_file(client, uri, lines):
    text = "".join(f"value_{n} = compute({n}, 'é')\n" for n in range(lines))
    document = {"uri": uri, "languageId": "python", "version": 1, "text": text}
    client.send("textDocument/didOpen", {"textDocument": document})
    span = dict.fromkeys(("start", "end"), {"line": lines - 1, "character": 0})  # noqa: RUF024

    def list_actions():
        params = {"textDocument": {"uri": uri}, "range": span, "context": {"diagnostics": []}}
        return client.request("textDocument/codeAction", **params)

    def explain_line():
        client.request("workspace/executeCommand", **list_actions()[0]["command"])
        assert client.receive()["params"]["message"].strip() == "Scripted reply."

    [listing] = compute_medians(99, lambda: measure_milliseconds(list_actions))
    [explanation] = compute_medians(3, lambda: measure_milliseconds(explain_line))
    yield Row(f"`lsp` lists code actions, {lines:,} lines", listing, target=5)
    yield Row(f"`lsp` explains, {lines:,} lines", explanation)
