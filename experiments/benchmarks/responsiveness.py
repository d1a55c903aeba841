"""How soon the explorer's page answers a zoom, and whether a flood of slider moves leaves anything behind."""

import argparse
import sys
import time
from statistics import median
from tempfile import NamedTemporaryFile

import numpy as np
import psutil
from browser import chromium, explorer, new_page, settled
from playwright.sync_api import Page

import landscape as ls

# Timed in the page: from the action, to the frame that shows the first picture and to the finished view.
TIMED = """async (action) => {
  const marked = new Promise((done) => {
    new PerformanceObserver((_, it) => done(it.disconnect())).observe({ type: "mark" });
  });
  const began = performance.now(), seconds = () => (performance.now() - began) / 1000;
  if (action.key) document.getElementById("basins").dispatchEvent(new KeyboardEvent("keydown", action));
  else document.getElementById(action.button).click();
  await marked;
  await new Promise(requestAnimationFrame);
  const first = seconds();
  while (document.body.dataset.state === "working") await new Promise((done) => setTimeout(done, 10));
  return [first, seconds()];
}"""
# Each move is a finished one, which the page does not hold back, so every one reaches the server.
FLOOD = """async ([moves, last]) => {
  const slider = document.querySelector('[aria-label="c slider"]');
  for (let move = 1; move <= moves; move++) {
    slider.value = move < moves ? (last + 7 * move) % 200 : last;
    slider.dispatchEvent(new Event("change"));
    if (move < moves) await new Promise((done) => setTimeout(done, 10));
  }
}"""


def zooms(page: Page, rounds: int) -> None:
    actions = [*[{"key": "+"}] * 3, {"key": "ArrowRight", "shiftKey": True}, {"key": "-"}, {"button": "whole"}]
    times = np.array([page.evaluate(TIMED, action) for action in actions * (rounds + 1)][len(actions) :])
    for name, column, target in zip(("first picture", "finished view"), times.T, (0.2, 5), strict=True):
        print(f"| {name} after a zoom | {median(column):.2f} s | {column.max():.2f} s | {target} s |")


def check_against_library(page: Page, side: int) -> None:
    with page.expect_download() as download:
        page.click("[data-format=nc]")
    with NamedTemporaryFile(suffix=".nc") as file:
        download.value.save_as(file.name)
        shown = ls.load(file.name)
    axes = {"a": np.linspace(0.1, 2, side), "b": np.linspace(0.05, 3, side)}
    expected = ls.basins(ls.sinusoid(), axes, ls.Descent("sgd", 0.01, momentum=0.9), refine=True)
    if not shown.basin.equals(expected.basin):
        sys.exit("The page's labels are not the library's.")


def floods(page: Page, server: psutil.Process, rounds: int, moves: int) -> None:
    def seconds_to_finish(count: int, last: int) -> float:
        page.evaluate(FLOOD, [count, last])
        began = time.perf_counter()
        if settled(page) != "ready":
            sys.exit(page.inner_text("#status"))
        return time.perf_counter() - began

    lone, flooded, memory, idle = [], [], [], []
    for _ in range(rounds):
        lone.append(seconds_to_finish(1, 110))
        seconds_to_finish(1, 100)
        flooded.append(seconds_to_finish(moves, 110))
        idle.append(server.cpu_percent(1))
        memory.append(server.memory_info().rss / 1e6)
        seconds_to_finish(1, 100)
    print(
        f"- After {moves} slider moves 10 ms apart, the view is finished in {median(flooded):.2f} s, against "
        f"{median(lone):.2f} s after one. In the next second, the server uses at most {max(idle):.0f}% of a core."
    )
    print(f"- The server's memory after each of {rounds} such floods: {', '.join(f'{mb:.0f}' for mb in memory)} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a small map, whose times mean nothing")
    small = parser.parse_args().small
    side = 64 if small else 512
    axes = ["--vary", f"a=0.1:2:{side}", "--vary", f"b=0.05:3:{side}"]
    with explorer(*axes, "--lr", "0.01", "--momentum", "0.9") as server, chromium() as browser:
        page = new_page(browser)
        page.goto(server.address)
        settled(page)
        print("\n| explorer | median | slowest | target |\n| --- | --- | --- | --- |")
        zooms(page, 1 if small else 4)
        check_against_library(page, side)
        print()
        floods(page, psutil.Process(server.process.pid), *((1, 10) if small else (10, 100)))
