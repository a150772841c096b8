import pytest

pytest.register_assert_rewrite("harnest_conformance")
