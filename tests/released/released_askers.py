"""The graphs whose failed runs are kept in `format_1/failed_calls.db.xz`."""

from harnest.conversation import START_NODE, Conversation, KnowledgeBaseNode
from harnest.linked import LLMNode, to_graph


def linked(model):
    node = LLMNode(model, "Sum up {text}.", "gist", max_retries=0, system_instruction="Be brief.")
    return to_graph(node)


def knowledge(model):
    chat = Conversation("shop", model=model)
    chat.add_node(KnowledgeBaseNode("policy", text="Refunds are open for thirty days."))
    return chat.add_edge(START_NODE, "policy").to_graph()
