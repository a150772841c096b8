"""Studio: a local web app to draw graphs and watch their runs. `harnest studio` serves it."""

from harnest._support.extras import needs

needs("Studio", starlette="starlette", uvicorn="uvicorn")

from harnest.studio._server import Studio  # noqa: E402

__all__ = ["Studio"]
