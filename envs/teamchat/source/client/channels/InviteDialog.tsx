import { api } from "../lib/api";
import { setToast } from "../lib/toast";
import { getUser } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Channel } from "../types";
import { Dialog } from "../ui/Dialog";
import { Form, type FormValues } from "../ui/Form";

interface Props {
  channel: Channel;
  onClose: () => void;
}

export function InviteDialog({ channel, onClose }: Props) {
  const workspace = useWorkspace();
  const candidates = workspace.users.filter(
    (user) => !channel.memberIds.includes(user.id),
  );

  async function handleAdd(values: FormValues) {
    const user = getUser(workspace, Number(values.userId));
    await api("POST", `/channels/${channel.id}/members`, { userId: user.id });
    setToast(`Added ${user.name}`);
    onClose();
  }

  return (
    <Dialog title={`Add people to #${channel.name}`} onClose={onClose}>
      <Form
        submitLabel="Add to channel"
        onSubmit={handleAdd}
        onCancel={onClose}
      >
        <div className="field">
          <label htmlFor="invitee">Person</label>
          <select id="invitee" name="userId">
            {candidates.map((user) => (
              <option key={user.id} value={user.id}>
                {user.name}
              </option>
            ))}
          </select>
        </div>
      </Form>
    </Dialog>
  );
}
