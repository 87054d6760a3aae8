"""Read the examples of a Markdown page, and run them as a reader would, from top to bottom.

Python and sh blocks must succeed, and YAML and JSON blocks must parse; those that are specs must
load. A text block holds what the last example under its heading prints, and so does the number in
`print(...)  # About 0.5`; see `outputs`. A comment above a block changes that:

    <!-- file: robot.yaml -->    the block is saved under this name
    <!-- not run: REASON -->     the block is left out
    <!-- within: 0.2 -->         the text block's numbers may be off by this much
    <!-- setup: COMMAND -->      a shell command that the reader does not see
    <!-- afresh -->              a new part of the page begins, which needs nothing before it
    <!-- slow -->                this part is left out of the quick suite

A block that ends by starting a server is left running, on a free port in place of 8000.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from horde.spec import load_spec, read_yaml
from tests.docs.outputs import first_not_printed
from tests.install.tools import ROOT, reserved_port
from tests.servers import START_SECONDS, eventually

LANGUAGES = {"python": "python", "sh": "sh", "bash": "sh", "yaml": "yaml", "json": "json"}
_PARTS = re.compile(
    r"^ *<!-- (?P<key>file|not run|within|setup): (?P<value>.+?) -->$"
    r"|^(?P<heading>#+) "
    r"|^(?P<indent> *)```(?P<language>\w*)\n(?P<code>(?s:.*?))^(?P=indent)```$",
    re.MULTILINE,
)
_ABOUT = re.compile(r"print\(.*\)  # About (-?[\d.]*\d)")
_SERVER = re.compile(r"horde (serve|demo)\b(?!.*--(steps|url|print-spec|help))")

# Runs each block that arrives, in one namespace, and answers with a line. A failure ends it.
_INTERPRETER = """
import json, os, sys
names, done = {"__name__": "__main__"}, os.fdopen(int(sys.argv[1]), "w")
for line in sys.stdin:
    exec(compile(*json.loads(line), "exec"), names)
    print(file=done, flush=True)
"""


@dataclass
class Example:
    line: int
    language: str
    code: str
    file: str | None = None
    within: float = 0.0


def parts(page):
    """The texts of a page's independent parts, padded so that their lines keep their numbers."""
    before = 0
    for text in page.read_text(encoding="utf-8").split("<!-- afresh -->"):
        yield "\n" * before + text
        before += text.count("\n")


def examples(text):
    """The examples of a page that are to be run or saved, and what they are said to print."""
    marks, has_run = {}, False
    for part in _PARTS.finditer(text):
        line = text.count("\n", 0, part.start()) + 1
        if part["heading"]:
            has_run = False
        elif part["key"] == "setup":
            yield Example(line, "sh", part["value"])
        elif part["key"]:
            marks[part["key"]] = part["value"]
        else:
            language = LANGUAGES.get(part["language"])
            code = re.sub(f"(?m)^{part['indent']}", "", part["code"])
            if "not run" in marks:
                has_run = False
            elif language or "file" in marks:
                has_run = language in ("python", "sh") and "file" not in marks
                yield Example(line, language, code, marks.get("file"))
                if has_run and (numbers := _ABOUT.findall(code)):
                    yield Example(line, "output", "\n".join(numbers))
            elif has_run and part["language"] == "text":
                yield Example(line, "output", code, within=float(marks.get("within", 0)))
            marks = {}


def run_page(page, text, folder):
    """Run a part in an empty folder. Raises AssertionError at the first example that fails."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    with ExitStack() as cleanup:
        reader = _Reader(page, folder, cleanup)
        for example in examples(text):
            reader.follow(example)


class _Reader:
    def __init__(self, page, folder, cleanup):
        self.page, self.folder, self.cleanup = page, folder, cleanup
        self.port = cleanup.enter_context(reserved_port())
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not re.fullmatch(r"HORDE_.*TOKEN|.*_PROXY", name.upper())
        }
        self.env["HORDE_URL"] = self.url
        self.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.log = folder / ".output"
        self.output = cleanup.enter_context(self.log.open("a"))
        self.python = self.server = None

    def follow(self, example):
        code = re.sub(r"(127\.0\.0\.1|localhost):8000\b", f"127.0.0.1:{self.port}", example.code)
        self.where = f"{self.page.name}, line {example.line}"
        if example.language == "output":
            printed = self.log.read_bytes()[self.printed_from :].decode()
            wrong = first_not_printed(code, printed, example.within)
            assert not wrong, f"{self.where} shows {wrong!r}, but the example printed:\n{printed}"
            return
        self.printed_from = self.log.stat().st_size
        if example.file:
            (self.folder / example.file).write_text(code, encoding="utf-8")
        if example.language in ("yaml", "json"):
            self.check_data(code, example.language)
        elif example.language == "python" and not example.file:
            self.run_python("\n" * example.line + code)
        elif example.language == "sh" and not example.file:
            self.run_shell(code.replace("\\\n", "").strip())

    def require(self, success):
        assert success, f"{self.where} failed. The page printed:\n{self.log.read_text()[-4000:]}"

    def check_data(self, code, language):
        if language == "json":
            json.loads(code)
        path = self.folder / ".block.yaml"
        path.write_text(code, encoding="utf-8")
        content = read_yaml(path)
        if isinstance(content, dict) and {"rate_hz", "sensors"} <= content.keys():
            load_spec(content)

    def start(self, command, **options):
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.env,
            stdout=self.output,
            stderr=self.output,
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL} | options,
        )
        self.cleanup.enter_context(process)
        self.cleanup.callback(_end, process)
        return process

    def run_python(self, code):
        if self.python is None:
            ours, theirs = socket.socketpair()
            with theirs:
                command = [sys.executable, "-u", "-c", _INTERPRETER, str(theirs.fileno())]
                self.python = self.start(command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()])
            self.done = self.cleanup.enter_context(ours)
            self.done.settimeout(2 * START_SECONDS)
        self.python.stdin.write(json.dumps([code, str(self.page)]).encode() + b"\n")
        self.python.stdin.flush()
        self.require(self.done.recv(1))

    def run_shell(self, script):
        *before, last = script.splitlines()
        shell = ["bash", "-eo", "pipefail", "-c"]
        assert not any(map(_SERVER.search, before)), f"{self.where}: start a server last"
        if not _SERVER.search(last):
            self.require(self.start([*shell, script]).wait(2 * START_SECONDS) == 0)
            return
        assert not re.search("--host|--port", last), f"{self.where}: mark this as not run"
        if self.server is not None:
            _end(self.server)
        last = _SERVER.sub(rf"exec \g<0> --port {self.port}", last)
        self.server = self.start([*shell, "\n".join([*before, last])])
        eventually(self.is_ready, START_SECONDS)

    def is_ready(self):
        self.require(self.server.poll() is None)
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz", trust_env=False, verify=False).is_success


def _end(process):
    """End a process that is still running, and whatever it has started."""
    for how in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, how)
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
