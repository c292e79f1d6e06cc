"""The HTML page, in a real browser."""

import html
import json
import os
import re
import subprocess

import pytest

from labelcheck.simulate.core import simulation

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)
NAME = '"><img src=x onerror="document.title=1"></i><script>document.title=1</script>'
# Appended to a copy of the page: it points at a bar, zooms, and reports what the browser made.
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const style = (selector) => getComputedStyle(document.querySelector(selector));
const bar = document.querySelector(".lane i.reserved");
const width = bar.getBoundingClientRect().width;
bar.dispatchEvent(new MouseEvent("mousemove", {bubbles: true, clientX: 50, clientY: 50}));
const zoom = document.getElementById("zoom");
zoom.value = 2;
zoom.dispatchEvent(new Event("input"));
document.body.dataset.report = JSON.stringify({
  title: document.title,
  injected: all("img").length + all("script").length - 2,
  requests: performance.getEntriesByType("resource").length,
  lanes: all(".lane > span").map((e) => e.textContent),
  sides: all("thead th").map((cell) => cell.textContent),
  tip: document.getElementById("tip").hidden ? null : document.getElementById("tip").innerText,
  zoomed: bar.getBoundingClientRect().width / width,
  looks: ["running", "waiting", "reserved"].map((look) => style(".lane ." + look).background),
  ink: style("body").color,
  paper: style("body").backgroundColor,
});
</script>"""


def brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 765


@pytest.mark.parametrize("is_dark", [False, True])
def test_the_page_in_chromium(project, checkout, tool, tmp_path, is_dark):
    scenario = (checkout / "fixtures" / "scenarios" / "reservation.yaml").read_text()
    for name in ("gemm", "node"):
        scenario = scenario.replace(name, json.dumps(NAME))
    project.write({"s.yaml": scenario})
    assert project.run("simulate", "queue", "s.yaml", "--compare", "--html", "p.html").status == 0
    project.write({"probed.html": (project.read("p.html") + PROBE).encode()})
    flags = FLAGS.split()
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--blink-settings=preferredColorScheme={int(not is_dark)}"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", (project.root / "probed.html").as_uri()]
    browser = tool("chromium", "chromium-browser")
    dom = subprocess.run([browser, *flags], capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search('data-report="([^"]*)"', dom)[1]))

    assert (seen["title"], seen["injected"], seen["requests"]) == ("GPU queue: s.yaml", 0, 0)
    lanes = [*(f"GPU {n}" for n in range(8)), "slot 1", "slot 2", "slot 3", "reserved", ""]
    assert seen["lanes"] == lanes * 2
    assert seen["sides"] == ["today", "all on the queue"] * 2
    assert seen["tip"].split("\n") == [
        NAME,
        "job perf reserves the host for 8 GPUs",
        "0:05:30 to 0:07:00 (0:01:30)",
    ]
    assert seen["zoomed"] >= 4
    assert len(set(seen["looks"])) == 3
    assert (brightness(seen["ink"]) - brightness(seen["paper"])) * (1 if is_dark else -1) > 0.75


def test_a_crowded_timeline_is_cut_short_and_says_so(project, checkout, monkeypatch):
    monkeypatch.setattr(simulation, "MOST_BARS", 20)
    project.run(
        "simulate", "queue", checkout / "fixtures/scenarios/shared-host.yaml", "--html", "p"
    )
    assert "The timeline stops at" in project.read("p")
    assert 10 < project.read("p").count("data-tip=") < 40


def test_a_long_run_is_drawn_as_charts(project, checkout):
    fixtures = checkout / "fixtures"
    day = fixtures / "scenarios" / "imaging-day.yaml"
    project.run("simulate", "dispatch", day, "--root", fixtures / "imaging", "--html", "p.html")
    page = project.read("p.html")
    assert (page.count("<polyline"), page.count('class="lane"')) == (4, 0)
