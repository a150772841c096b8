"""Attachments as pydantic-ai's content (M4).

Left to itself, pydantic-ai downloads a url that a provider would not take, and sends some files to
models that cannot read them. So each file is checked here first.
"""

from pydantic_ai.messages import (
    AudioUrl,
    BinaryContent,
    DocumentUrl,
    ImageUrl,
    UserContent,
    VideoUrl,
)
from pydantic_ai.models import Model

from harnest._model.attachments import Attachment
from harnest._model.chat import ChatMessage
from harnest.agent._models.classes import class_names
from harnest.agent._models.files import (
    MEDIA,
    Kind,
    check_file,
    is_at_google,
    is_on_the_web,
    kind_of,
    media_type_of,
    unreadable,
)

_URL_TYPES: dict[Kind, type[ImageUrl | AudioUrl | VideoUrl]] = {
    "image": ImageUrl,
    "audio": AudioUrl,
    "video": VideoUrl,
}
_PASSES_URLS_OF: dict[str, tuple[Kind, ...]] = {
    "AnthropicModel": ("image", "pdf"),
    "GroqModel": ("image",),
    "MistralModel": ("image", "pdf"),
    "OpenAIChatModel": ("image",),
    "OpenAIResponsesModel": ("image", "pdf", "other"),
    "OpenRouterModel": ("image", "pdf", "video"),
    "XaiModel": ("image",),
}
"""The kinds of file whose web address each of pydantic-ai's classes passes on to its provider."""

_PROFILE_KEYS: dict[Kind, tuple[str, str]] = {
    "image": ("supports_image_input", "supported_image_media_types"),
    "audio": ("supports_audio_file_input", "supported_audio_media_types"),
    "video": ("supports_video_input", "supported_video_media_types"),
    "pdf": ("supports_document_input", "supported_document_media_types"),
    "other": ("supports_document_input", "supported_document_media_types"),
}


def content_of(message: ChatMessage, models: list[Model]) -> str | list[UserContent]:
    """Raises `ModelError` if any of `models` cannot take one of the files."""
    if not message.attachments:
        return message.text
    content: list[UserContent] = [message.text] if message.text.strip() else []
    for file in message.attachments:
        for model in models:
            _check(model, file)
        if file.data is not None:
            content.append(BinaryContent(file.data, media_type=media_type_of(file)))
        else:
            url_type = _URL_TYPES.get(kind_of(file), DocumentUrl)
            content.append(url_type(str(file.url), media_type=media_type_of(file)))
    return content


def _check(model: Model, file: Attachment) -> None:
    kind, media_type = kind_of(file), media_type_of(file)
    takes_kind, takes_types = (model.profile.get(key) for key in _PROFILE_KEYS[kind])
    is_listed = not isinstance(takes_types, frozenset | set) or media_type in takes_types
    is_known = kind != "other" or BinaryContent(b"", media_type=media_type).is_document
    if takes_kind is False or not (is_listed and is_known):
        raise unreadable(model.model_name, file)
    check_file(model.model_name, file, (*MEDIA, "other"), by_url=_passes_url(model, file))


def _passes_url(model: Model, file: Attachment) -> bool:
    url = file.url or ""
    for name in class_names(model):
        if name in ("FunctionModel", "TestModel"):
            return True
        if name == "BedrockConverseModel":
            return url.startswith("s3://")
        if name == "GoogleModel":
            # The client tells Vertex from the Gemini API. The provider's name may not.
            is_vertex = getattr(model.provider and model.provider.client, "vertexai", False)
            return is_vertex or (is_at_google(file) and not url.startswith("gs://"))
        if name in _PASSES_URLS_OF:
            return is_on_the_web(file) and kind_of(file) in _PASSES_URLS_OF[name]
    return False
