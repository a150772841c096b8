"""An imported graph that has the key `messages`, as a chat on any host."""
