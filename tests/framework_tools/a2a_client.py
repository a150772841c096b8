"""Sends one message with the A2A SDK's client, and prints its task as it then stands."""

import asyncio
import json
import sys

from a2a.client import create_client
from a2a.types import GetTaskRequest, SendMessageRequest
from google.protobuf.json_format import MessageToJson, ParseDict


async def send(url, message):
    async with await create_client(url) as client:
        request = ParseDict({"message": message}, SendMessageRequest())
        *_, last = [each async for each in client.send_message(request)]
        id = last.task.id or last.status_update.task_id
        print(MessageToJson(await client.get_task(GetTaskRequest(id=id))))


asyncio.run(send(**json.load(sys.stdin)))
