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

export function TopicDialog({ channel, onClose }: Props) {
  async function handleSave({ topic }: FormValues) {
    if (topic !== channel.topic) {
      await api("PUT", `/channels/${channel.id}/topic`, { topic });
      setToast("Topic updated");
    }
    onClose();
  }

  return (
    <Dialog title="Edit the topic" onClose={onClose}>
      <Form submitLabel="Save topic" onSubmit={handleSave} onCancel={onClose}>
        <Field label="Topic" name="topic" defaultValue={channel.topic} />
      </Form>
    </Dialog>
  );
}
