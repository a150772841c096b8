"""Instructions that would pass for data, being dataclasses or models, and so be quietly ignored.

They go by name, so that no framework is imported. `register_type` still makes any of them data.
"""

from traceback import walk_tb

_INTERRUPT = ("langgraph.types", "interrupt")
_WHOLE_REPLY = "Return or yield it by itself."

INSTRUCTIONS = {
    ("harnest._model.replies", "Event"): f"is an Event, which is not data. {_WHOLE_REPLY}",
    ("harnest._model.replies", "Pause"): f"is a Pause, which is not data. {_WHOLE_REPLY}",
    ("harnest._model.replies", "Overwrite"): (
        "is an Overwrite, which is not data. It stands directly under a key of state_delta."
    ),
    ("langgraph.types", "Overwrite"): (
        "is LangGraph's Overwrite, which Harnest does not follow. Import Overwrite from harnest."
    ),
    ("langgraph.types", "Command"): (
        "is LangGraph's Command, which Harnest does not follow. A node returns "
        "Event(route=..., state_delta=...), and runner.resume answers a pause."
    ),
    ("langgraph.types", "Send"): (
        "is LangGraph's Send, which Harnest does not follow. Import Send from harnest."
    ),
    ("google.adk.events.event", "Event"): (
        "is ADK's Event, which Harnest does not follow. Import Event from harnest."
    ),
    ("google.adk.events.request_input", "RequestInput"): (
        "is ADK's RequestInput, which Harnest does not follow. Return Pause(prompt)."
    ),
}
"""By a class's module and name, why it is refused."""


def advice_on(error: BaseException) -> str:
    """What to add to a node's failure, if it came of calling LangGraph's `interrupt`."""
    for frame, _ in walk_tb(error.__traceback__):
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == _INTERRUPT:
            return ". To ask a person, return Pause(prompt) instead of calling interrupt()."
    return ""
