const PATHS = {
  bookmark: "M6 3h12v18l-6-4-6 4z",
  chart: "M5 20V10M12 20V4M19 20v-7",
  clip: "M20 11l-8 8a5 5 0 01-7-7l8-8a3.3 3.3 0 015 5l-8 8a1.7 1.7 0 01-2.5-2.5L15 7",
  close: "M6 6l12 12M18 6L6 18",
  edit: "M4 20l1-5L16 4l4 4L9 19z",
  pin: "M8 3h8M9 3v7l-3 5h12l-3-5V3M12 15v6",
  plus: "M12 5v14M5 12h14",
  reply: "M4 4h16v12H9l-5 4z",
  share: "M4 19c0-6 4-9 10-9V5l7 7-7 7v-5c-4 0-7 1-10 5z",
  smile: "M12 3a9 9 0 100 18 9 9 0 000-18zM8 14c2 3 6 3 8 0M9 9v1M15 9v1",
  star: "M12 3l2.8 6 6.2.8-4.6 4.4 1.2 6.3L12 17.4l-5.6 3.1 1.2-6.3L3 9.8 9.2 9z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg className="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
