import { api } from "../lib/api";
import { setToast } from "../lib/toast";
import { Dialog } from "../ui/Dialog";
import { Field } from "../ui/Field";
import { Form, type FormValues } from "../ui/Form";

interface Props {
  messageId: number;
  onClose: () => void;
}

export function PinNoteDialog({ messageId, onClose }: Props) {
  async function handleSave({ text }: FormValues) {
    await api("PUT", `/messages/${messageId}/pin/note`, { text });
    setToast("Note added");
    onClose();
  }

  return (
    <Dialog title="Why is this pinned?" onClose={onClose}>
      <Form submitLabel="Save note" onSubmit={handleSave} onCancel={onClose}>
        <Field label="Note" name="text" />
      </Form>
    </Dialog>
  );
}
