import { useSyncExternalStore } from "react";
import { setToast } from "./toast";

function subscribe(listener: () => void) {
  window.addEventListener("popstate", listener);
  return () => {
    window.removeEventListener("popstate", listener);
  };
}

export function navigate(to: string) {
  if (to !== location.pathname + location.search) {
    history.pushState(null, "", to);
  }
  setToast(null);
  window.dispatchEvent(new PopStateEvent("popstate"));
}

export function usePath(): string {
  return useSyncExternalStore(subscribe, () => location.pathname);
}

export function useQueryParam(name: string): string | null {
  return useSyncExternalStore(subscribe, () =>
    new URLSearchParams(location.search).get(name),
  );
}
