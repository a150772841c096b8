"""Reading users' files: text, YAML and JSON, and Python modules."""
