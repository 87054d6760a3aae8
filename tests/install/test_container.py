"""Follow the Dockerfile and the compose file without an engine, in a folder that stands for /."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from hordeclient import AccessDenied, Client
from tests.install.tools import ROOT, clean_environment, reserved_port, run
from tests.servers import START_SECONDS, eventually

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a process as another user"),
]

TOKEN = "a token for the test"


class Image:
    def __init__(self, root):
        self.root = root
        text = (ROOT / "docker/Dockerfile").read_text().replace("\\\n", " ")
        text = re.sub(r"(?<= |=|\")(/src|/opt/horde|/data)\b", rf"{root}\1", text)
        self.steps = re.findall(r"(?m)^([A-Z]+) (.*)$", text)
        self.settings = dict(self.steps)
        user, group = map(int, self.settings["USER"].split(":"))
        self.identity = {"user": user, "group": group, "extra_groups": []}

    def build(self):
        (self.root / "bin").mkdir()
        (self.root / "bin/python").symlink_to(self._shared_python())
        env = clean_environment() | {"PATH": f"{self.root}/bin:{os.environ['PATH']}"}
        for instruction, argument in self.steps:
            if instruction == "RUN":
                run("sh", "-c", argument, env=env, cwd=self.root)
            elif instruction == "COPY" and not argument.startswith("--from"):
                self._copy(*argument.split())
        shutil.rmtree(self.root / "src")  # The last stage does not have it.
        run("chmod", "-R", "a-w", self.root / "opt")

    def _shared_python(self):
        """An interpreter that the image's user may run, which one in root's home is not."""
        check = "import sys, ensurepip; assert sys.version_info >= (3, 11)"
        for python in (os.path.realpath(sys.executable), shutil.which("python3", path=os.defpath)):
            with suppress(OSError, AssertionError):
                run(python, "-c", check, cwd="/", **self.identity)
                return python
        pytest.fail("install Python 3.11 or later, with venv, where every user can run it")

    def _copy(self, *paths):
        *sources, target = paths
        for source in sources:
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                os.makedirs(target, exist_ok=True)
                shutil.copy(ROOT / source, target)

    def container(self, **variables):
        """Options for a process with the image's user and variables, a new /tmp and no home."""
        scratch = tempfile.mkdtemp(dir=self.root)
        os.chown(scratch, self.identity["user"], -1)
        pairs = self.settings["ENV"].replace("$PATH", os.defpath).split()
        env = dict(pair.split("=") for pair in pairs) | {"TMPDIR": scratch, "HORDE_TOKEN": TOKEN}
        return {"env": env | variables, "cwd": self.root, **self.identity}

    def command(self, *arguments):
        return [*json.loads(self.settings["ENTRYPOINT"]), *arguments]

    def is_healthy(self, url):
        check = json.loads(self.settings["HEALTHCHECK"].partition(" CMD ")[2])
        ran = subprocess.run(check, capture_output=True, **self.container(HORDE_URL=url))
        return ran.returncode == 0


@pytest.fixture(scope="module")
def image():
    with tempfile.TemporaryDirectory() as folder:  # No other user can enter pytest's folders.
        os.chmod(folder, 0o755)
        built = Image(Path(folder))
        built.build()
        yield built


@contextmanager
def serving(image, port, log):
    """The image's own command, but on loopback. It must stop cleanly when an engine asks it to."""
    arguments = json.loads(image.settings["CMD"].replace("0.0.0.0", "127.0.0.1"))
    command = image.command(*arguments, "--port", str(port))
    options = image.container(NUMBA_DEBUG_CACHE="1")
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        eventually(
            lambda: "Ready at" in log.read_text() or server.poll() is not None, START_SECONDS
        )
        assert server.poll() is None, log.read_text()
        yield
        server.send_signal(signal.SIGTERM)
        assert server.wait(120) == 0, log.read_text()
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def port():
    with reserved_port() as number:
        yield number


def test_the_server_and_the_robot_run_as_the_images_user(image, port, tmp_path):
    url, log = f"http://127.0.0.1:{port}", tmp_path / "log"
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    robot = [word.replace("http://server:8000", url) for word in services["robot"]["command"]]
    assert url in robot
    client = Client(url, TOKEN)

    with serving(image, port, log):
        assert image.is_healthy(url)
        with pytest.raises(AccessDenied):
            Client(url, token="").status()
        run(*image.command(*robot, "--steps", "2000"), **image.container())
        learned = client.predictions()
        assert "<html" in httpx.get(url, trust_env=False).text
    assert not image.is_healthy(url)
    assert learned["step"] >= 2000
    assert len(learned["predictions"]) > 1000
    # numba's own account of its cache: kernels came from the image, and none was compiled.
    assert "data loaded" in log.read_text()
    assert "data saved" not in log.read_text()

    with serving(image, port, log):  # A new container on the same volume.
        again = client.predictions()
    assert again["step"] == learned["step"]
    assert again["predictions"] == pytest.approx(learned["predictions"], rel=1e-4, abs=1e-4)
    assert {path.stat().st_uid for path in (image.root / "data").rglob("*")} == {10001}
