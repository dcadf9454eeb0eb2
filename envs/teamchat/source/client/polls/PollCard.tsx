import { api } from "../lib/api";
import { formatCount } from "../lib/format";
import { report } from "../lib/toast";
import { canWrite } from "../state/selectors";
import { useWorkspace } from "../state/workspace";
import type { Message, Poll } from "../types";

interface Props {
  message: Message;
  poll: Poll;
}

export function PollCard({ message, poll }: Props) {
  const workspace = useWorkspace();
  const votes = Object.values(poll.votes);
  const ownVote: number | undefined = poll.votes[workspace.userId];
  const writable = canWrite(workspace, message.channelId);
  const open = writable && !poll.closed;
  const isAuthor = writable && message.authorId === workspace.userId;

  function handleVote(option: number) {
    report(
      api("PUT", `/polls/${message.id}/vote`, { option }),
      `You voted for ${poll.options[option]}`,
    );
  }

  function handleRetract() {
    report(
      api("DELETE", `/polls/${message.id}/vote`),
      "Your vote was retracted",
    );
  }

  function handleClose() {
    if (confirm("Close this poll? Nobody will be able to vote.")) {
      report(api("POST", `/polls/${message.id}/close`), "Voting has ended");
    }
  }

  function handleAnnounce() {
    report(api("POST", `/polls/${message.id}/announce`), "Result announced");
  }

  return (
    <div className="card embed" role="group" aria-label="Poll">
      <ul className="poll-options">
        {poll.options.map((option, index) => (
          <li key={option} className="row">
            <button
              className="grow"
              aria-pressed={ownVote === index}
              disabled={!open}
              onClick={() => handleVote(index)}
            >
              {option}
            </button>
            <span className="muted">
              {formatCount(
                votes.filter((vote) => vote === index).length,
                "vote",
              )}
            </span>
          </li>
        ))}
      </ul>
      <div className="row">
        <span className="muted grow">
          {poll.closed ? "Closed" : "Open for votes"}
        </span>
        {open && ownVote !== undefined && (
          <button onClick={handleRetract}>Retract vote</button>
        )}
        {open && isAuthor && votes.length > 0 && (
          <button onClick={handleClose}>Close poll</button>
        )}
        {isAuthor && poll.closed && !poll.announced && (
          <button onClick={handleAnnounce}>Announce result</button>
        )}
      </div>
    </div>
  );
}
