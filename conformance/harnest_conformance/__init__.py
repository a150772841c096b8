"""The conformance suite: cases that name no backend, and the ways to run them on one."""

from harnest_conformance._case import Case, all_cases, case
from harnest_conformance._subject import Conversation, Heard, Need, Seen, Session, Subject, subjects

__all__ = [
    "Case",
    "Conversation",
    "Heard",
    "Need",
    "Seen",
    "Session",
    "Subject",
    "all_cases",
    "case",
    "subjects",
]
