"""`adk eval` loads this file, and looks for `agent` in it."""

from . import agent as agent
