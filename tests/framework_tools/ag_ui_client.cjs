// One run with AG-UI's own client, which fails on events that break the protocol.
const { readFileSync } = require("node:fs");
const { HttpAgent } = require("@ag-ui/client");

const { url, threadId, messages, state, resume } = JSON.parse(readFileSync(0, "utf8"));
const agent = new HttpAgent({ url, threadId, initialMessages: messages, initialState: state });
const events = [];

agent.runAgent({ resume }, { onEvent: ({ event }) => void events.push(event) }).then(() => {
  console.log(JSON.stringify({ events, messages: agent.messages, state: agent.state }));
});
