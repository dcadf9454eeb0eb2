import { useEffect, useState } from "react";
import { useWorkspace } from "../state/workspace";
import { api, errorMessage } from "./api";
import { setToast } from "./toast";

/** Loads a path, and loads it again after each live event. Null until the first reply. */
export function useResource<T>(path: string): T | null {
  const { sequence } = useWorkspace();
  const [loaded, setLoaded] = useState<{ path: string; value: T } | null>(null);

  useEffect(() => {
    let current = true;

    async function load() {
      try {
        const value = await api<T>("GET", path);
        if (current) {
          setLoaded({ path, value });
        }
      } catch (error) {
        if (current) {
          setToast(errorMessage(error));
        }
      }
    }

    load();
    return () => {
      current = false;
    };
  }, [path, sequence]);

  return loaded?.path === path ? loaded.value : null;
}
