import { api } from "../lib/api";
import type { Channel } from "../types";
import { Dialog } from "../ui/Dialog";
import { Field } from "../ui/Field";
import { Form, type FormValues } from "../ui/Form";

const OPTION_NUMBERS = [1, 2, 3, 4];

interface Props {
  channel: Channel;
  onClose: () => void;
}

export function PollDialog({ channel, onClose }: Props) {
  async function handleCreate(values: FormValues) {
    const options = OPTION_NUMBERS.map((number) =>
      values[`option${number}`].trim(),
    ).filter(Boolean);
    await api("POST", `/channels/${channel.id}/polls`, {
      question: values.question,
      options,
    });
    onClose();
  }

  return (
    <Dialog title="Create a poll" onClose={onClose}>
      <Form submitLabel="Post poll" onSubmit={handleCreate} onCancel={onClose}>
        <Field label="Question" name="question" />
        {OPTION_NUMBERS.map((number) => (
          <Field
            key={number}
            label={`Option ${number}`}
            name={`option${number}`}
          />
        ))}
      </Form>
    </Dialog>
  );
}
