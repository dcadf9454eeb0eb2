import type { KeyboardEvent } from "react";
import { api } from "../lib/api";
import type { Message } from "../types";
import { Field } from "../ui/Field";
import { Form, type FormValues } from "../ui/Form";

interface Props {
  message: Message;
  onClose: () => void;
}

export function MessageEditor({ message, onClose }: Props) {
  async function handleSave({ text }: FormValues) {
    await api("PATCH", `/messages/${message.id}`, { text });
    onClose();
  }

  function handleKeyDown(event: KeyboardEvent) {
    if (event.key === "Escape") {
      onClose();
    }
  }

  return (
    <Form submitLabel="Save changes" onSubmit={handleSave} onCancel={onClose}>
      <Field
        label="Edited text"
        name="text"
        defaultValue={message.text}
        autoFocus
        onKeyDown={handleKeyDown}
      />
    </Form>
  );
}
