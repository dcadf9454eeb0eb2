import { api } from "../lib/api";
import { setToast } from "../lib/toast";
import type { Status } from "../types";
import { Dialog } from "../ui/Dialog";
import { Field } from "../ui/Field";
import { Form, type FormValues } from "../ui/Form";

interface Props {
  status: Status | null;
  onClose: () => void;
}

export function StatusDialog({ status, onClose }: Props) {
  async function handleSave({ text, availability }: FormValues) {
    await api("PUT", "/profile/status", { text, availability });
    setToast("Status updated");
    onClose();
  }

  return (
    <Dialog title="Set a status" onClose={onClose}>
      <Form submitLabel="Save status" onSubmit={handleSave} onCancel={onClose}>
        <Field label="Status" name="text" defaultValue={status?.text} />
        <div className="field">
          <label htmlFor="availability">Availability</label>
          <select
            id="availability"
            name="availability"
            defaultValue={status?.availability}
          >
            <option>Available</option>
            <option>Busy</option>
            <option>Away</option>
          </select>
        </div>
      </Form>
    </Dialog>
  );
}
