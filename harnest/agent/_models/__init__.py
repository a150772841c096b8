"""The clients of models: by name, pydantic-ai's, other frameworks' and scripted ones."""
