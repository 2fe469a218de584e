"""llama-server, as `make interop` installs it."""

import re
import subprocess
import urllib.request
from pathlib import Path

from tests.support.servers.server import Resource, wait_for
from turnfleet_broker.embedded import LOOPBACK, ended_with_us

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
CONTEXT = 1024


class LlamaServer(Resource):
    def __init__(self, folder):
        self._log = folder / "server.log"

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def tokens(self):
        """By its own count: the prompt tokens that it has computed, and the tokens that it has written."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}/metrics", timeout=30) as response:
            counts = dict(re.findall(r"^llamacpp:(\w+) (\S+)", response.read().decode(), re.MULTILINE))
        return int(counts["prompt_tokens_total"]), int(counts["tokens_predicted_total"])

    def _open(self):
        command = [
            *(TOOLS / "llama/bin/llama-server", "--model", TOOLS / "smollm2-135m-instruct.gguf"),
            *("--jinja", "--chat-template-file", Path(__file__).with_name("chat.jinja")),
            *("--host", LOOPBACK, "--port", "0", "--metrics"),
            *("--ctx-size", str(CONTEXT), "--parallel", "1", "--threads", "1"),
            *("--temp", "0"),  # so that every run sees the same replies
        ]
        with self._log.open("wb") as log:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        self._cleanup.enter_context(ended_with_us(process.pid, "KILL"))

        def listening():
            if process.poll() is not None:
                raise RuntimeError(f"llama-server exited:\n{self.log[-2000:]}")
            return re.search(r"server is listening on (\S+)\n", self.log)

        self.url = wait_for(listening, "llama-server to listen", timeout=120)[1]
