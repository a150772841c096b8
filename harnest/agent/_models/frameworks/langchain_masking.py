"""Masking a provider's error before LangChain passes it to callbacks and tracers.

LangChain has no hook between the two, and adds tracers of its own to the callbacks that it is
given. So a copy of the model has wrappers for the four methods that each chat model implements.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableBinding

from harnest.agent._errors import ModelError

Mask = Callable[[Exception], ModelError]


def with_masked_errors(given: Runnable[Any, Any], mask: Mask) -> Runnable[Any, Any]:
    if isinstance(given, RunnableBinding):
        return given.model_copy(update={"bound": with_masked_errors(given.bound, mask)})
    if not isinstance(given, BaseChatModel):
        return given

    # Each raises outside its `except`, so that the fault does not hold on to the original.
    def generate(*args: Any, **kwargs: Any) -> Any:
        try:
            return given._generate(*args, **kwargs)
        except Exception as error:
            fault = mask(error)
        raise fault

    async def agenerate(*args: Any, **kwargs: Any) -> Any:
        try:
            return await given._agenerate(*args, **kwargs)
        except Exception as error:
            fault = mask(error)
        raise fault

    def stream(*args: Any, **kwargs: Any) -> Iterator[Any]:
        try:
            yield from given._stream(*args, **kwargs)
            return
        except Exception as error:
            fault = mask(error)
        raise fault

    async def astream(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        try:
            async for chunk in given._astream(*args, **kwargs):
                yield chunk
            return
        except Exception as error:
            fault = mask(error)
        raise fault

    copy = given.model_copy()
    wrappers: list[Callable[..., Any]] = [generate, agenerate, stream, astream]
    for wrapper in wrappers:  # LangChain reads their signatures.
        name = f"_{wrapper.__name__}"
        vars(copy)[name] = wraps(getattr(given, name))(wrapper)
    return copy
