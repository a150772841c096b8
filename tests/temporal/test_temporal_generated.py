from harnest_conformance.generated import fuzz


def test_generated_graphs_agree_with_the_reference(server):
    report = fuzz(["temporal"], examples=5, seed=3)
    assert report.ok, report.failure
    assert report.runs == {"temporal": 5, "temporal > native": 5}
