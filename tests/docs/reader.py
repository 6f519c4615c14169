"""Someone who types the manual's blocks in order, in one folder."""

import os
import re
import subprocess
from pathlib import Path

from tests.docs.manual import blocks, words
from tests.support.programs import serving

ADDRESS = "http://127.0.0.1:3000"

# All that is not as typed, besides the port: smaller networks, with no download.
SMALLER = {
    "oodgate export weights.safetensors ": ["--arch=test_resnet", "--size=32,32"],
    "oodgate train ": ["--arch=test_resnet", "--no-pretrained", "--size=32", "--epochs=1"],
}


class Reader:
    def __init__(self, run, stack):
        self.printed, self.server = [], None
        self._run, self._stack = run, stack

    def follow(self, page):
        names = {}
        for block in blocks(page):
            if "file" in block.notes:
                Path(block.notes["file"]).write_text(block.text)
            elif block.runs and block.language == "python":
                exec(compile(block.text, block.place, "exec"), names)
            elif block.runs:
                self.printed += map(self._type, block.lines)

    def _type(self, line):
        name, *arguments = words(line)
        if name != "oodgate":
            return self._shell(line)
        if arguments[0] == "serve":
            self.server = self._stack.enter_context(serving(*arguments[1:], "--workers=1"))
            return ""
        if arguments[0] == "replay":
            arguments += ["--url", self._address]
        smaller = [f for start, flags in SMALLER.items() if line.startswith(start) for f in flags]
        return self._run(*arguments, *smaller)

    def _shell(self, line):
        assert set(re.findall(r"\w+://[^/\s]+", line)) <= {ADDRESS}, f"{line} needs=download"
        if ADDRESS in line:
            line = line.replace(ADDRESS, self._address)
        Path(".curlrc").write_text("silent\nshow-error\nfail-with-body\nnoproxy = *\n")
        done = subprocess.run(
            ["bash", "-euc", line],
            env=os.environ | {"CURL_HOME": str(Path.cwd())},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout

    @property
    def _address(self):
        assert self.server, "nothing has been served yet"
        return str(self.server.client.base_url)
