"""What users write: graphs, nodes and edges, and the checks on them."""
