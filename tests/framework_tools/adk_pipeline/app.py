from pipeline import root_agent

from harnest import import_graph

graph = import_graph(root_agent).build("langgraph")
