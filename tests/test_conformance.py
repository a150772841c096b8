import pytest

from harnest_conformance import all_cases, subjects

SUBJECTS = [subject for name in ("native", "adk", "langgraph") for subject in subjects(name)]


@pytest.mark.parametrize(
    ("case", "subject"),
    [
        pytest.param(case, subject, id=f"{subject.name}-{'+'.join(case.rules)}-{case.id}")
        for case in all_cases()
        for subject in SUBJECTS
        if case.applies_to(subject)
    ],
)
def test_conformance(case, subject):
    case.run(subject)
