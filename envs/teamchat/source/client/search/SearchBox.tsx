import {
  useEffect,
  useState,
  type ChangeEvent,
  type KeyboardEvent,
} from "react";
import { SearchResults } from "./SearchResults";

const DEBOUNCE_MS = 250;

export function SearchBox() {
  const [text, setText] = useState("");
  const [query, setQuery] = useState("");

  useEffect(() => {
    if (text.trim() === query) {
      return;
    }
    const timer = setTimeout(() => setQuery(text.trim()), DEBOUNCE_MS);
    return () => {
      clearTimeout(timer);
    };
  }, [text, query]);

  function handleChange(event: ChangeEvent<HTMLInputElement>) {
    setText(event.target.value);
  }

  function handleClose() {
    setText("");
    setQuery("");
  }

  function handleKeyDown(event: KeyboardEvent) {
    if (event.key === "Escape") {
      handleClose();
    }
  }

  return (
    <div className="search" role="search" onKeyDown={handleKeyDown}>
      <input
        type="search"
        aria-label="Search messages"
        placeholder="Search messages"
        value={text}
        onChange={handleChange}
      />
      {query !== "" && <SearchResults query={query} onClose={handleClose} />}
    </div>
  );
}
