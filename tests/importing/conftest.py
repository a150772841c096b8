import pytest

pytest.register_assert_rewrite("adk_programs", "langgraph_programs")
