"""Take the manual's screenshots again. From the checkout: python -m docs.pictures.make"""

import io
import re
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from examples.pump import readings
from horde import Horde
from horde_api.server import Server
from hordeclient import Client
from tests.browser import FLAGS, find_chromium

HERE = Path(__file__).parent
FLOW_SOON = {
    "name": "flow_soon",
    "reward": "flow",
    "horizon": 0.5,
    "average": True,
    "interval": 0.9,
}


def save(page, name, top=None, bottom=None):
    """Save what is in view, or from the top of one element to the bottom of another."""
    clip = None
    if top is not None:
        first, last = (page.locator(each).bounding_box() for each in (top, bottom))
        clip = first | {"height": last["y"] + last["height"] - first["y"]}
    image = Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3).save(HERE / name, optimize=True)


def replay(page, folder):
    log, report, model = (folder / name for name in ("monday.csv", "monday.html", "pump.horde"))
    subprocess.run([sys.executable, "-m", "examples.pump", log], check=True)
    command = ["replay", log, "--report", report, "--save", model]
    subprocess.run([sys.executable, "-m", "horde_api", *command], check=True)
    page.set_viewport_size({"width": 1060, "height": 800})
    page.goto(report.as_uri())
    page.wait_for_selector("#signals a")
    save(page, "report.png", "main > :first-child", "#signals-section")
    page.get_by_role("link", name="flow@0.5s:").first.click()
    for _ in range(2):
        page.click("#zoom-in")
    page.wait_for_timeout(1000)
    save(page, "question.png", "#question", "#plot")
    return model


def alarm(page, model):
    frames = [{"obs": obs} for obs in readings(seconds=326, seed=2, clog_at=320)]
    with (
        Server(lambda: Horde.load(model, normal=model), port=0) as server,
        Client(server.url) as client,
        client.stream() as robot,
    ):
        client.add(FLOW_SOON)
        robot.feed(frames[:3120])
        page.set_viewport_size({"width": 1280, "height": 1000})
        page.goto(f"{client.url}/#question=flow_soon&sort=score", wait_until="commit")
        for frame in frames[3120:]:
            robot.send(frame["obs"])
            time.sleep(0.1)
        save(page, "alarm.png")
        page.goto("about:blank")


def fleet(page, model):
    """Twelve pumps, of which one clogs and one falls silent."""
    pumps = {
        f"pump-{i}": list(readings(seconds=40, seed=i, clog_at=32 if i == 7 else 1e9))
        for i in range(1, 13)
    }
    del pumps["pump-3"][320:]
    with (
        Server(lambda: Horde.load(model, normal=model), port=0) as server,
        Client(server.url) as client,
    ):
        page.set_viewport_size({"width": 1440, "height": 800})
        page.goto(f"{client.url}/#question=flow@0.5s", wait_until="commit")
        for start, end in pairwise([*range(0, 300, 20), *range(300, 401, 5)]):
            turn = ((name, obs) for name, own in pumps.items() for obs in own[start:end])
            client.feed([{"robot": name, "obs": obs} for name, obs in turn])
            time.sleep(0.5)
        save(page, "fleet.png")
        page.goto("about:blank")


def demo(page):
    command = [sys.executable, "-u", "-m", "horde_api", "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stdout if "in real time" in line)
            page.set_viewport_size({"width": 1440, "height": 960})
            page.goto(re.search(r"http://[\d.]+:\d+", line)[0])
            page.wait_for_timeout(15_000)
            save(page, "dashboard.png")
        finally:
            process.terminate()


def main():
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        page = playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS).new_page()
        model = replay(page, Path(folder))
        page.emulate_media(color_scheme="dark")
        alarm(page, model)
        fleet(page, model)
        demo(page)


if __name__ == "__main__":
    main()
