"""A plain LLM loop with the memory tools, against any OpenAI-compatible endpoint.

OPENAI_BASE_URL=http://localhost:11434/v1 python examples/tool_loop.py qwen3 "Remember that I use tabs"
"""

import os
import sys

import httpx

from recalld.client.tools import MemoryTools

model, request = sys.argv[1:]
url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions"
headers = {"Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', 'none')}"}
tools = MemoryTools()
messages = [{"role": "user", "content": request}]

for _ in range(10):
    body = {"model": model, "messages": messages, "tools": tools.schemas()}
    reply = httpx.post(url, json=body, headers=headers, timeout=120).raise_for_status()
    messages.append(message := reply.json()["choices"][0]["message"])
    if not message.get("tool_calls"):
        print(message["content"])
        break
    for call in message["tool_calls"]:
        result = tools.call(call["function"]["name"], call["function"]["arguments"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
