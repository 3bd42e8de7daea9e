"""The latency of the next offer, beyond the study's configured pause.

A real browser operates the task page through a proxy that delays every packet. The last row's round
trip exceeds the pause, as a positive control.
"""

import asyncio
import statistics
import tempfile
import threading
from contextlib import contextmanager, suppress

from playwright.sync_api import sync_playwright

from tests.support.servers import Server, find_chromium
from tests.support.task_page import open_driver, read_trials
from tradeoff.design.study.blocks import AlignmentBlock

# (round trip in ms, trial count of each of the three phases)
RUNS = ((0, 20), (100, 20), (700, 4))

# Records the time of each key press and of each offer's insertion into the DOM.
TIMING_SCRIPT = """window.pressed = {}; window.drawn = {};
const index = () => document.querySelector("[data-index]")?.dataset.index;
addEventListener("keydown", (event) => (pressed[index()] = event.timeStamp), true);
new MutationObserver(() => (drawn[index()] ??= performance.now()))
  .observe(document, {childList: true, subtree: true});"""


@contextmanager
def open_delaying_proxy(port, round_trip_ms):
    """Yield the URL of a proxy to `port` that delays each direction by half of `round_trip_ms`."""
    loop = asyncio.new_event_loop()

    async def forward_data(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                loop.call_later(round_trip_ms / 2000, writer.write, data)
        await asyncio.sleep(round_trip_ms / 2000)
        writer.close()

    async def handle_connection(client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            forward_data(client_reader, server_writer), forward_data(server_reader, client_writer)
        )

    threading.Thread(target=loop.run_forever, daemon=True).start()
    start_coroutine = asyncio.start_server(handle_connection, "127.0.0.1", 0)
    proxy = asyncio.run_coroutine_threadsafe(start_coroutine, loop).result()
    yield f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    loop.call_soon_threadsafe(proxy.close)


def measure_latencies(server, browser, round_trip_ms, trial_count):
    """Return the latencies beyond the planned pause by phase kind, and the request times."""
    slug = server.create_study({"kind": "alignment", "trials": trial_count})
    with (
        open_delaying_proxy(server.port, round_trip_ms) as proxy_url,
        open_driver(browser) as driver,
    ):
        driver.add_init_script(TIMING_SCRIPT)
        driver.open_url(f"{proxy_url}/s/{slug}")
        driver.advance_to()
        press_times, render_times = driver.page.evaluate("[pressed, drawn]")
    block = AlignmentBlock(kind="alignment", cost_type="delay")
    planned = {"decision": block.pause_ms, "prediction": block.pause_ms + block.feedback_ms}
    latencies, rows = {kind: [] for kind in planned}, read_trials(server, slug)
    for row in rows:
        if row["position"]:
            kind, number = row["phase"][:-1], row["number"]
            latencies[kind].append(
                render_times[str(number)] - press_times[str(number - 1)] - planned[kind]
            )
    return latencies, [row["previous_request_ms"] for row in rows[1:]]


def main():
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(f"sqlite:///{directory}/tradeoff.db") as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=find_chromium())
        print("round trip  request  phase       gaps  beyond the pause, ms: median  longest")
        for round_trip_ms, trial_count in RUNS:
            latencies, request_times = measure_latencies(
                server, browser, round_trip_ms, trial_count
            )
            for kind, values in latencies.items():
                print(
                    f"{round_trip_ms:7} ms {statistics.median(request_times):5.0f} ms  {kind:10}"
                    f"{len(values):6} {statistics.median(values):29.1f} {max(values):8.1f}"
                )


if __name__ == "__main__":
    main()
