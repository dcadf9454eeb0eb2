import { api } from "../lib/api";
import { setToast } from "../lib/toast";
import type { Channel } from "../types";
import { Dialog } from "../ui/Dialog";
import { Field } from "../ui/Field";
import { Form, type FormValues } from "../ui/Form";

interface Props {
  channel: Channel;
  onClose: () => void;
}

export function RenameDialog({ channel, onClose }: Props) {
  async function handleRename({ name }: FormValues) {
    await api("PUT", `/channels/${channel.id}/name`, { name });
    setToast("Channel renamed");
    onClose();
  }

  return (
    <Dialog title="Rename this channel" onClose={onClose}>
      <Form
        submitLabel="Rename channel"
        onSubmit={handleRename}
        onCancel={onClose}
      >
        <Field label="New name" name="name" defaultValue={channel.name} />
      </Form>
    </Dialog>
  );
}
