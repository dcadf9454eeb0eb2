import { useSyncExternalStore } from "react";
import { errorMessage } from "./api";

const listeners = new Set<() => void>();
let current: string | null = null;

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => {
    listeners.delete(listener);
  };
}

/** Shows a toast until it is dismissed or replaced, or the user goes elsewhere. */
export function setToast(text: string | null) {
  current = text;
  for (const listener of listeners) {
    listener();
  }
}

export function useToast(): string | null {
  return useSyncExternalStore(subscribe, () => current);
}

/** Waits for a request, shows how it went, and tells whether it succeeded. */
export async function report(
  request: Promise<unknown>,
  success?: string,
): Promise<boolean> {
  try {
    await request;
    setToast(success ?? null);
    return true;
  } catch (error) {
    setToast(errorMessage(error));
    return false;
  }
}
