"""The job's calls with nothing around them: no plan, budget, retry, record or statistics.

python bare.py URL SLOTS LATENCY, in a folder that holds samples.jsonl
"""

import json
import sys
from pathlib import Path

import httpx
import trio

INSTRUCTIONS = "Grade the output from 1 to 5. " * 52  # as long as omk's instructions to a judge


async def main(url: str, slots: int, latency: float) -> None:
    questions = [json.loads(line)["input"] for line in Path("samples.jsonl").read_text().splitlines()]
    units = ((question, system) for question in questions for system in ("accuracy=0.4", "accuracy=0.8"))
    tls = httpx.create_ssl_context()
    scores: list[tuple[bool, int]] = []

    async def ask(client: httpx.AsyncClient, model: str, system: str, user: str) -> str:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        response = await client.post(f"{url}/chat/completions", json={"model": model, "messages": messages})
        return str(response.raise_for_status().json()["choices"][0]["message"]["content"])

    async def work(slot: int) -> None:
        await trio.sleep(latency * slot / slots)  # slots in lockstep would queue for the CPU at every reply
        async with httpx.AsyncClient(verify=tls, timeout=120) as client:
            for question, system in units:
                output = await ask(client, "quiz", system, question)
                material = f"{question}\n\nThe answer is right.\n\n{output}"
                grade = json.loads(await ask(client, "judge", INSTRUCTIONS, material))
                scores.append(("RIGHT" in output, grade["score"]))

    async with trio.open_nursery() as nursery:
        for slot in range(slots):
            nursery.start_soon(work, slot)
    print(f"{sum(right for right, _ in scores)} of {len(scores)} are right")


if __name__ == "__main__":
    trio.run(main, sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
