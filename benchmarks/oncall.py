"""How long the page and the routes for people on call take to answer, with a large fleet.

A tenth of the keys have an open incident. The peer is `/healthz`, which does nothing.
"""

import argparse
import time

import numpy as np

from tests.browser import chromium
from tests.daemon import running

ROUTES = "/healthz", "/", "/v1/keys", "/v1/keys?search=99", "/v1/incidents", "/metrics"
ROUNDS, FAULTY_ROUNDS, TRIES = 40, 8, 5


def send(client, keys):
    rng = np.random.default_rng(0)
    for step in range(ROUNDS + FAULTY_ROUNDS):
        values = rng.normal(50, 2, (keys, 8))
        values[::10, 0] += 500 * (step >= ROUNDS)
        rows = (
            {"host": f"host-{n}", "t": 1.7e9 + 60 * step}
            | {f"x{j}": it for j, it in enumerate(row)}
            for n, row in enumerate(values.tolist())
        )
        client.send(rows, sync=True)


def slowest(action):
    times = []
    for _ in range(TRIES):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return max(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=10_000)
    keys = parser.parse_args().keys
    with running("serve", "--key=host", "--time=t", f"--max-keys={2 * keys}") as daemon:
        send(daemon.client, keys)
        found = daemon.client.keys()["total"], daemon.client.incidents(state="open")["total"]
        print("{:,} keys, {:,} open incidents".format(*found))
        times = {
            route: slowest(lambda route=route: daemon.http.get(route).raise_for_status())
            for route in ROUTES
        }
        with chromium() as browser:
            page = browser.new_page()

            def show(address):
                page.goto("about:blank")
                page.goto(daemon.url + address)
                page.get_by_text("host-").first.wait_for()

            for address in "/#/", "/#/keys":
                times[f"{address}, drawn"] = slowest(lambda address=address: show(address))
    print(f"| Request | Slowest of {TRIES}, ms | Times `/healthz` |\n|---|--:|--:|")
    for name, seconds in times.items():
        print(f"| `{name}` | {1000 * seconds:.0f} | {seconds / times['/healthz']:.0f} |")


if __name__ == "__main__":
    main()
