"""The streamed job's calls with nothing around them: each line is parsed, and the text is joined.

python bare_stream.py URL SLOTS, in a folder that holds samples.jsonl
"""

import json
import sys
from pathlib import Path

import httpx
import trio


async def main(url: str, slots: int) -> None:
    questions = [json.loads(line)["input"] for line in Path("samples.jsonl").read_text().splitlines()]
    units = ((question, system) for question in questions for system in ("old", "new"))
    tls = httpx.create_ssl_context()
    passes: list[bool] = []

    async def ask(client: httpx.AsyncClient, system: str, user: str) -> str:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        body = {"model": "echo", "messages": messages, "stream": True}
        body["stream_options"] = {"include_usage": True}
        pieces = []
        async with client.stream("POST", f"{url}/chat/completions", json=body) as response:
            async for line in response.raise_for_status().aiter_lines():
                if line.startswith("data: {"):
                    pieces += [each["delta"].get("content") or "" for each in json.loads(line[6:])["choices"]]
        return "".join(pieces)

    async def work() -> None:
        async with httpx.AsyncClient(verify=tls, timeout=120) as client:
            for question, system in units:
                passes.append("RIGHT" in await ask(client, system, question))

    async with trio.open_nursery() as nursery:
        for _ in range(slots):
            nursery.start_soon(work)
    print(f"{sum(passes)} of {len(passes)} are right")


if __name__ == "__main__":
    trio.run(main, sys.argv[1], int(sys.argv[2]))
