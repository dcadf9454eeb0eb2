import { AccountPanel } from "../account/AccountPanel";
import { SearchBox } from "../search/SearchBox";
import { Toast } from "../ui/Toast";
import { Routes } from "./Routes";
import { Sidebar } from "./Sidebar";

export function Shell({ onSignedOut }: { onSignedOut: () => void }) {
  return (
    <div className="shell">
      <header className="topbar">
        <p className="brand">Teamchat</p>
        <SearchBox />
        <Toast />
      </header>
      <div className="sidebar">
        <Sidebar />
        <AccountPanel onSignedOut={onSignedOut} />
      </div>
      <Routes />
    </div>
  );
}
