/** What to do about a file that changed or went while it was being edited. */

import { useState } from "react";
import { api } from "../api";
import { Button, Dialog, Field, Input, Notice } from "../ui";
import { useWorkspace } from "../workspace";
import type { Draft } from "./draft";

interface Props {
  id: string;
  draft: Draft;
  onCopied: (id: string) => void;
}

export function Conflict({ id, draft, onCopied }: Props) {
  const { refresh } = useWorkspace();
  const [name, setName] = useState<string>();
  const [error, setError] = useState<string>();
  const isGone = draft.conflict === "gone";
  const close = () => (setName(undefined), setError(undefined));

  async function saveCopy() {
    try {
      const copy = await api.createDocument(name!.trim(), { data: draft.data });
      close();
      refresh();
      draft.savedAs(copy);
      onCopied(copy.id);
    } catch (error) {
      setError((error as Error).message);
    }
  }

  return (
    <div className="conflict" role="alert">
      <Notice tone="warning">
        {isGone
          ? "This file has been moved or deleted. What you see is still here."
          : "This file has changed on disk, so your changes cannot be saved over it."}
      </Notice>
      {!isGone && (
        <Button title="Undo brings your changes back" onClick={draft.loadFile}>
          Load the file
        </Button>
      )}
      <Button onClick={() => setName(isGone ? id : id.replace(/(?=\.\w+$)/, "_copy"))}>
        Save a copy
      </Button>
      {name !== undefined && (
        <Dialog
          title="Save a copy"
          onClose={close}
          onSubmit={saveCopy}
          actions={
            <>
              <Button onClick={close}>Cancel</Button>
              <Button type="submit" variant="primary">
                Save
              </Button>
            </>
          }
        >
          <Field label="File name" error={error}>
            <Input data-autofocus value={name} onChange={(event) => setName(event.target.value)} />
          </Field>
        </Dialog>
      )}
    </div>
  );
}
