"""Attachments as pydantic-ai's content (M4)."""

from pydantic_ai.messages import BinaryContent, UserContent
from pydantic_ai.models import Model

from harnest._model.chat import ChatMessage
from harnest.agent._errors import ModelError


def content_of(message: ChatMessage, models: list[Model]) -> str | list[UserContent]:
    if not message.attachments:
        return message.text
    content: list[UserContent] = [message.text] if message.text.strip() else []
    for file in message.attachments:
        if file.data is None:
            raise ModelError(f"Model {models[0].model_name!r} cannot take a file by its url.")
        content.append(BinaryContent(file.data, media_type=file.media_type))
    return content
