import { Icon, type IconName } from "./Icon";

interface Props {
  icon: IconName;
  label: string;
  active?: boolean;
  onClick: () => void;
}

export function IconButton({ icon, label, active, onClick }: Props) {
  return (
    <button
      type="button"
      className={active ? "icon-button active" : "icon-button"}
      aria-label={label}
      title={label}
      onClick={onClick}
    >
      <Icon name={icon} />
    </button>
  );
}
