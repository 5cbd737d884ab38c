"""How soon wolf-sheep opens in Chromium, how fast it plays, and how soon its controls answer.

Run with PYTHONPATH=tests. The last two are timed within the browser, up to what it has drawn.
"""

import statistics
import sys
import time

from browser import HOW, Visitor, chromium, listening

SECONDS, ROUNDS, CLICKS = 5, 4, 30
FRAMES = """(screen, seconds) => new Promise((done) => {
  const seen = new Set(), end = performance.now() + 1000 * seconds
  const look = () => (seen.add(screen.dataset.step), performance.now() < end ?
    requestAnimationFrame(look) : done((seen.size - 1) / seconds))
  look()
})"""
# From the press of a mouse button to the frame after the element has changed.
DELAY = """(element) => {
window.delay = new Promise((done) => addEventListener("pointerup", (press) => {
  const state = () => element.dataset.step ?? element.shadowRoot.textContent, before = state()
  const look = () => state() == before ?
    requestAnimationFrame(look) : done(performance.now() - press.timeStamp)
  look()
}, {once: true, capture: true})) }"""


def delays(me: Visitor, watched: str, act) -> list[float]:
    found = []
    for number in range(CLICKS):
        me.page.locator(watched).evaluate(DELAY)
        act(number)
        found.append(me.page.evaluate("window.delay"))
        me.page.wait_for_timeout(400)
    return sorted(found)


def main() -> None:
    command = [sys.executable, "-m", "supersim", "serve", "wolf-sheep", "--port", "{port}"]
    with chromium() as browser, listening(command) as url:
        if browser is None:
            sys.exit(HOW)
        for _ in range(2):  # The first visit may compile.
            start = time.perf_counter()
            me = Visitor(browser, url)
            me.told("Press Play")
        print(f"From a visit to its first picture: {time.perf_counter() - start:.1f} s")
        me.press("Play")
        rates = [me.screen.evaluate(FRAMES, SECONDS) for _ in range(ROUNDS)]
        me.press("Pause")
        print(
            f"Frames a second: {statistics.median(rates):.1f} ({min(rates):.1f} to "
            f"{max(rates):.1f})"
        )

        me.open("Experiment")
        me.type("replicates", "500")
        me.type("duration", "20 year")
        me.press("Run")
        me.told("Running the experiment")
        me.open("Watch")
        bar = me.page.locator(".slider-wolf-gain .noUi-base")
        timed = {
            "Step": delays(me, "canvas.screen", lambda _: me.press("Step")),
            "A slider": delays(
                me, ".notice", lambda k: bar.click(position={"x": 20 + k % 2 * 50, "y": 3})
            ),
        }
        for name, found in timed.items():
            print(
                f"{name}, during an experiment: median {statistics.median(found):.0f} ms, slowest "
                f"{found[-1]:.0f} ms"
            )
        me.open("Experiment")
        me.press("Cancel")
        me.told("cancelled")  # so it ran throughout
    sys.exit(statistics.median(rates) < 20 or any(found[-1] > 200 for found in timed.values()))


if __name__ == "__main__":
    main()
