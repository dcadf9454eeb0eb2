import { api } from "../lib/api";
import { navigate } from "../lib/router";
import { setToast } from "../lib/toast";
import type { Channel } from "../types";
import { Dialog } from "../ui/Dialog";
import { Field } from "../ui/Field";
import { Form, type FormValues } from "../ui/Form";

export function CreateChannelDialog({ onClose }: { onClose: () => void }) {
  async function handleCreate({ name }: FormValues) {
    const channel = await api<Channel>("POST", "/channels", { name });
    onClose();
    navigate(`/channels/${channel.id}`);
    setToast(`Created #${channel.name}`);
  }

  return (
    <Dialog title="Create a channel" onClose={onClose}>
      <Form
        submitLabel="Create channel"
        onSubmit={handleCreate}
        onCancel={onClose}
      >
        <Field label="Channel name" name="name" />
        <p className="muted">Names are lower case, with hyphens for spaces.</p>
      </Form>
    </Dialog>
  );
}
