import { usePath } from "../lib/router";
import { useWorkspace } from "../state/workspace";
import { Link } from "../ui/Link";
import { Page } from "../ui/Page";
import { CompletedList } from "./CompletedList";
import { InProgressList } from "./InProgressList";

export function SavedPage() {
  const { saved } = useWorkspace();
  const showCompleted = usePath() === "/saved/completed";
  const completedCount = saved.filter(
    (item) => item.completedOn !== null,
  ).length;

  return (
    <Page title="Saved items">
      <nav className="tabs" aria-label="Saved item lists">
        <Link to="/saved">{`In progress (${saved.length - completedCount})`}</Link>
        <Link to="/saved/completed">{`Completed (${completedCount})`}</Link>
      </nav>
      {showCompleted ? <CompletedList /> : <InProgressList />}
    </Page>
  );
}
