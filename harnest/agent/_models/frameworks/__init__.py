"""LangChain's and ADK's model objects as an agent's model, on any backend.

`langchain` and `adk` each have `names_of(model)` and `connect(model)`. Each is imported, and its
framework with it, only when an agent is given such an object. Neither needs pydantic-ai.
"""
