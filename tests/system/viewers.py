"""What people watch a cluster with: a browser, a terminal, and plain HTTP."""

import contextlib
import http.client
import json
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest
from cluster import BUILD, Cluster, eventually
from selenium import webdriver

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
]


def program(name: str) -> str:
    return shutil.which(name) or pytest.skip(f"needs {name}")


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)


def fetch(url: str, method: str = "GET", **headers: str) -> Answer:
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    try:
        connection.request(method, url.split(parts.netloc, 1)[1], headers=headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read().decode())
    finally:
        connection.close()


class Browser:
    """Headless Chromium."""

    def __init__(self, width: int = 1200, height: int = 900) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium")
        for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        # A test's own TMPDIR can be too long for the name of Chromium's socket.
        service = webdriver.ChromeService(
            program("chromedriver"), env=os.environ | {"TMPDIR": "/tmp"}
        )
        self.driver = webdriver.Chrome(options, service)
        self.resize(width, height)

    def run(self, script: str, *arguments: object) -> Any:
        return self.driver.execute_script(script, *arguments)

    def text(self, selector: str = "body") -> str:
        """What can be seen of it."""
        return self.run(
            "const found = document.querySelector(arguments[0]);"
            "return found?.checkVisibility() ? found.innerText : ''",
            selector,
        )

    def await_text(self, selector: str, *wanted: str) -> str:
        try:
            eventually(lambda: all(part in self.text(selector) for part in wanted))
        except AssertionError:
            raise AssertionError(f"{wanted} is not in: {self.text(selector)}") from None
        return self.text(selector)

    def click(self, selector: str) -> None:
        self.run("document.querySelector(arguments[0]).click()", selector)

    def rows(self, selector: str) -> list[list[str]]:
        """The cells of a table's body."""
        return self.run(
            """const rows = document.querySelectorAll(arguments[0] + " tbody tr");
            return [...rows].map((row) => [...row.cells].map((cell) => cell.innerText.trim()));""",
            selector,
        )

    def facts(self, selector: str) -> dict[str, str]:
        script = """return [...document.querySelectorAll(arguments[0] + " dt")]
            .map((name) => [name.innerText, name.nextSibling.innerText]);"""
        return dict(self.run(script, selector))

    def tiles(self, selector: str) -> dict[str, list[str]]:
        script = "return [...document.querySelector(arguments[0]).children].map((t) => t.innerText)"
        tiles = [list(filter(None, text.splitlines())) for text in self.run(script, selector)]
        return {title: lines for title, *lines in tiles}

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def focus(self, selector: str, *keys: str, block: str = "center") -> None:
        """The keys come once the page has heard of the scrolling."""
        self.driver.execute_async_script(
            """const [selector, block, done] = arguments;
            document.querySelector(selector).scrollIntoView({block});
            document.querySelector(selector).focus();
            requestAnimationFrame(() => requestAnimationFrame(done));""",
            selector,
            block,
        )
        self.press(*keys)

    def point_at(self, selector: str, right: int, down: int) -> None:
        """So far from the element's middle."""
        found = self.driver.find_element("css selector", selector)
        webdriver.ActionChains(self.driver).move_to_element_with_offset(
            found, right, down
        ).perform()

    def tap(self, selector: str) -> None:
        box = self.box(selector)
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind, points in [("touchStart", [middle]), ("touchEnd", [])]:
            self.driver.execute_cdp_cmd(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": points}
            )

    def box(self, selector: str) -> dict[str, float]:
        script = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
        return self.run(script, selector)

    def is_in_window(self, selector: str) -> bool:
        box, (width, height) = self.box(selector), self.run("return [innerWidth, innerHeight]")
        return (
            0 <= box["left"] < box["right"] <= width and 0 <= box["top"] < box["bottom"] <= height
        )

    def clipped(self, selector: str) -> list[str]:
        """The texts of those elements that are cut off."""
        return self.run(
            """return [...document.querySelectorAll(arguments[0])]
              .filter((e) => getComputedStyle(e).overflow === "hidden")
              .filter((e) => e.scrollHeight > e.clientHeight)
              .map((e) => e.textContent);""",
            selector,
        )

    def opacities(self, selector: str, width: int | None = None) -> list[int]:
        """How many of a chart's pixels have each, up to that far from its left edge."""
        return self.run(
            """const canvas = document.querySelector(arguments[0] + " canvas");
            const width = arguments[1] ?? canvas.width;
            const { data } = canvas.getContext("2d").getImageData(0, 0, width, canvas.height);
            const counts = Array(256).fill(0);
            for (let i = 3; i < data.length; i += 4) counts[data[i]]++;
            return counts;""",
            selector,
            width,
        )

    def screenshot(self, name: str) -> None:
        """Of the whole page, if $SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            size = self.run("return [innerWidth, innerHeight]")
            self.resize(size[0], self.run("return document.documentElement.scrollHeight"))
            time.sleep(0.3)
            self.driver.save_screenshot(f"{folder}/{name}.png")
            self.resize(*size)

    def pixels(self, selector: str, colour: str) -> int:
        """How many of a chart's have the colour of that name in the style sheet."""
        return self.run(
            """const probe = document.createElement("canvas").getContext("2d");
            probe.fillStyle = getComputedStyle(document.body).getPropertyValue("--" + arguments[1]);
            probe.fillRect(0, 0, 1, 1);
            const words = (context, ...size) =>
              new Uint32Array(context.getImageData(0, 0, ...size).data.buffer);
            const [wanted] = words(probe, 1, 1);
            const canvas = document.querySelector(arguments[0] + " canvas");
            canvas.scrollIntoView();
            const all = words(canvas.getContext("2d"), canvas.width, canvas.height);
            return all.filter((pixel) => pixel === wanted).length;""",
            selector,
            colour,
        )

    def resize(self, width: int, height: int) -> None:
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, scheme: str) -> None:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def complaints(self) -> list[str]:
        """Script errors and breaches of the page's security policy, since the last call."""
        entries = self.driver.get_log("browser")
        return [
            entry["message"] for entry in entries if entry["source"] not in ("network", "rendering")
        ]

    def close(self) -> None:
        self.driver.quit()


class Terminal:
    """`copse top` in a tmux of its own, between two reports of the terminal's settings."""

    def __init__(self, folder: Path, *flags: object, size=(80, 24), **environment: str) -> None:
        self.tmux = [program("tmux"), "-u", "-f", os.devnull, "-S", str(folder / "tmux")]
        settings = [
            f"{name}={value}" for name, value in ({"LC_ALL": "C.UTF-8"} | environment).items()
        ]
        top = shlex.join(map(str, ["env", *settings, BUILD / "bin/copse", "top", *flags]))
        script = (
            f"trap : INT; before=$(stty -g); echo earlier output; {top}; status=$?; "
            '[ "$before" = "$(stty -g)" ] && echo "restored, status $status"; read -r _'
        )
        self.command("new-session", "-d", "-x", size[0], "-y", size[1], "sh", "-c", script)

    def command(self, *words: object) -> str:
        command = [*self.tmux, *map(str, words)]
        return subprocess.run(
            command, check=True, capture_output=True, text=True, timeout=30
        ).stdout

    def screen(self, *flags: str) -> str:
        return self.command("capture-pane", "-p", *flags)

    def await_text(self, *wanted: str, without: str | None = None) -> str:
        def shown() -> str | None:
            text = self.screen()
            is_ready = all(part in text for part in wanted) and not (without and without in text)
            return text if is_ready else None

        try:
            return eventually(shown)
        except AssertionError:
            raise AssertionError(f"{wanted}, without {without}, in:\n{self.screen()}") from None

    def press(self, *keys: str) -> None:
        self.command("send-keys", *keys)

    def resize(self, columns: int, lines: int) -> None:
        self.command("resize-window", "-x", columns, "-y", lines)

    def fact(self, name: str) -> str:
        return self.command("display-message", "-p", f"#{{{name}}}").strip()

    def close(self) -> None:
        self.command("kill-server")


class Api:
    def __init__(self, cluster: Cluster) -> None:
        self.url = cluster.status()["dashboard"]

    def __call__(self, path: str) -> Any:
        answer = fetch(f"{self.url}api/v1/{path}")
        assert answer.status == 200, answer.text
        return answer.json

    def await_rounds(self, job: int, rounds: int) -> None:
        eventually(lambda: self(f"jobs/{job}").get("rounds", 0) >= rounds)


def start_endless_job(cluster: Cluster, data: object, *flags: object) -> int:
    options = ("--label", "y", "--rounds", 10**6, "-p", "eta=0.01", "--detach")
    return int(cluster.copse("train", data, *options, *flags).stdout)


@pytest.fixture
def browser() -> Iterator[Browser]:
    with contextlib.closing(Browser()) as browser:
        yield browser
        assert browser.complaints() == []


@pytest.fixture
def open_top(new_cluster: Cluster, tmp_path_factory) -> Iterator[Callable[..., Terminal]]:
    with contextlib.ExitStack() as terminals:

        def start(**options: Any) -> Terminal:
            flags = ("--scheduler", new_cluster.address, "--interval", "200ms")
            terminal = Terminal(tmp_path_factory.mktemp("top"), *flags, **options)
            return terminals.enter_context(contextlib.closing(terminal))

        yield start
