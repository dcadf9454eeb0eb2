import { setToast, useToast } from "../lib/toast";
import { IconButton } from "./IconButton";

export function Toast() {
  const text = useToast();

  function handleDismiss() {
    setToast(null);
  }

  return (
    <div role="status">
      {text && (
        <div className="toast">
          <span>{text}</span>
          <IconButton icon="close" label="Dismiss" onClick={handleDismiss} />
        </div>
      )}
    </div>
  );
}
