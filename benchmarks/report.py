"""Measures the HTML report of scripted outputs: python benchmarks/report.py SAMPLES BYTES_PER_OUTPUT"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

OMK = [sys.executable, "-m", "omk_runtime"]


def make_run(samples, size):
    rng = random.Random(0)
    words = [f"w{n:04}" for n in range(5000)]
    with Path("samples.jsonl").open("w") as file:
        for n in range(samples):
            text = " ".join(rng.choices(words, k=size // 6))
            a, b = (f"{'right' if rng.random() < share else 'wrong'} {text}" for share in (0.6, 0.7))
            print(json.dumps({"input": f"Question {n}?", "topic": n % 7, "a": a, "b": b}), file=file)
    targets = {"a": {"column": "a"}, "b": {"column": "b"}}
    assertions = [{"type": "contains", "value": "right"}, {"type": "min_length", "value": 5}]
    suite = {"dataset": "samples.jsonl", "targets": targets, "assertions": assertions}
    Path("omk.yaml").write_text(json.dumps(suite))
    subprocess.run([*OMK, "run", "--fail-on", "never"], stdout=subprocess.DEVNULL, check=True)


def main(samples, size):
    make_run(samples, size)
    for kind in ("csv", "jsonl", "html"):
        _, status, used = os.wait4(
            os.spawnv(os.P_NOWAIT, OMK[0], [*OMK, "export", "--format", kind, "-o", "out.html"]), 0
        )
        assert status == 0
        cpu_s, written = used.ru_utime + used.ru_stime, Path("out.html").stat().st_size
        print(
            f"{kind}: {written / 1e6:.0f} MB, {cpu_s:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MiB at most"
        )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        for _ in range(3):
            page = browser.new_page()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable")
            began = time.perf_counter()
            page.goto(Path("out.html").resolve().as_uri())
            page.locator(".list tbody a").first.click()
            page.wait_for_selector(".output")
            opened = time.perf_counter()
            metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
            page.get_by_role("button", name="Close").click()
            searching = time.perf_counter()
            page.get_by_role("searchbox").fill("question 77?")
            page.get_by_role("status").inner_text()
            print(
                f"first sample open: {opened - began:.1f} s, {metrics['ProcessTime']:.1f} s of page CPU; "
                f"first search: {time.perf_counter() - searching:.2f} s"
            )
            page.close()
    print(f"load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(*map(int, sys.argv[1:]))
