"""What `langgraph dev` loads. Its server brings the checkpointer."""

import sys
from importlib import import_module
from pathlib import Path

# The server runs this file outside its package, where a relative import would fail.
folder = Path(__file__).resolve().parent
sys.path.append(str(folder.parent))

graph = import_module(f"{folder.name}.agent").graph.build("langgraph")
