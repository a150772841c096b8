/** What a model was asked, in the order in which it read that, and what it replied. */

import { useState } from "react";
import type { Message, ModelCall } from "../api";
import { count, plural } from "../format";
import { Part, ValuePart, ValueView } from "../runs/values";
import { Badge, Notice } from "../ui";
import { Files } from "./files";
import { Text, argumentsText } from "./parts";

/** So that the reply is in sight, however long the chat is. */
const LATEST = 4;

function Sent({ message }: { message: Message }) {
  const { role, tool, text, calls, attachments, failed } = message;
  return (
    <li data-role={role}>
      <small>
        {tool ? `result of ${tool}` : role} {failed && <Badge status="failed" />}
      </small>
      <Text name="Message" value={text} />
      <Files files={attachments} />
      {calls.map((call, index) => (
        <code key={index} className="prose">
          <strong>{call.name}</strong>({argumentsText(call.arguments.json)})
        </code>
      ))}
    </li>
  );
}

function Request({ call }: { call: ModelCall }) {
  const { instruction, messages, message_count, tools, output_schema } = call;
  const [isWhole, setWhole] = useState(false);
  const first = isWhole || messages.length < LATEST + 2 ? 0 : messages.length - LATEST;
  const note = message_count > messages.length && (
    <span className="muted">
      The last {messages.length} of {count(message_count)}
    </span>
  );
  return (
    <>
      {instruction.json ? (
        <ValuePart title="Instruction" value={instruction} />
      ) : (
        <Part title="Instruction">
          <p className="muted">It was given none.</p>
        </Part>
      )}
      <Part title="Messages sent" action={note}>
        {call.notice && <Notice tone="warning">{call.notice}</Notice>}
        <ol className="sent">
          {first > 0 && (
            <li>
              <button type="button" className="link" onClick={() => setWhole(true)}>
                Show {plural(first, "earlier message")}
              </button>
            </li>
          )}
          {messages.slice(first).map((message, index) => (
            <Sent key={first + index} message={message} />
          ))}
        </ol>
      </Part>
      <Part title="Tools offered">
        {!tools.length && <p className="muted">None.</p>}
        {tools.map(({ name, description, parameters }) => (
          <details key={name} className="offered">
            <summary>
              <code>{name}</code> <span className="prose muted">{description}</span>
            </summary>
            <ValueView name="Parameters" value={parameters} />
          </details>
        ))}
      </Part>
      {output_schema && <ValuePart title="Answer's schema" value={output_schema} />}
    </>
  );
}

export const ModelCallView = ({ call }: { call: ModelCall }) => (
  <>
    {call.withheld && (
      <Part title="Request">
        <Notice>{call.withheld}</Notice>
      </Part>
    )}
    {(!call.withheld || call.instruction || call.message_count > 0) && <Request call={call} />}
    {call.reply && (
      <Part title="Model's reply">
        <ol className="sent">
          <Sent message={call.reply} />
        </ol>
      </Part>
    )}
  </>
);
