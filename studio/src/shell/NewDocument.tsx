import { useState } from "react";
import { api } from "../api";
import { navigate } from "../router";
import { Button, Dialog, Field, Input } from "../ui";
import { useWorkspace } from "../workspace";

export function NewDocument(props: { starter: string; onClose: () => void }) {
  const { workspace, refresh } = useWorkspace();
  const [starter, setStarter] = useState(props.starter);
  const [name, setName] = useState("");
  const [error, setError] = useState<string>();
  const [busy, setBusy] = useState(false);

  const stem = starter === "blank" ? "untitled" : starter;
  let suggestion = `${stem}.yaml`;
  for (let n = 2; workspace.sources.some(({ id }) => id === suggestion); n++)
    suggestion = `${stem}_${n}.yaml`;

  async function create() {
    const typed = name.trim() || suggestion;
    setBusy(true);
    try {
      const file = /\.(ya?ml|json)$/i.test(typed) ? typed : `${typed}.yaml`;
      const { id } = await api.createDocument(file, { starter });
      refresh();
      props.onClose();
      navigate("document", id);
    } catch (error) {
      setError((error as Error).message);
      setBusy(false);
    }
  }

  return (
    <Dialog
      title="New document"
      onClose={props.onClose}
      onSubmit={create}
      actions={
        <>
          <Button onClick={props.onClose}>Cancel</Button>
          <Button type="submit" variant="primary" busy={busy}>
            Create
          </Button>
        </>
      }
    >
      <Field label="File name" error={error}>
        <Input
          data-autofocus
          value={name}
          placeholder={suggestion}
          onChange={(event) => {
            setName(event.target.value);
            setError(undefined);
          }}
        />
      </Field>
      <fieldset className="choices">
        <legend>Start from</legend>
        {workspace.starters.map(({ id, title, description }) => (
          <label key={id}>
            <input
              type="radio"
              name="starter"
              checked={id === starter}
              onChange={() => setStarter(id)}
            />
            <strong>{title}</strong>
            <span className="muted">{description}</span>
          </label>
        ))}
      </fieldset>
    </Dialog>
  );
}
