const DATE_FORMAT = new Intl.DateTimeFormat("en-US", {
  dateStyle: "long",
  timeZone: "UTC",
});

export function formatDate(date: string): string {
  return DATE_FORMAT.format(new Date(date));
}

export function formatCount(
  count: number,
  singular: string,
  plural = `${singular}s`,
): string {
  return `${count} ${count === 1 ? singular : plural}`;
}

export function formatSize(bytes: number): string {
  if (bytes < 1024) {
    return formatCount(bytes, "byte");
  }
  return `${(bytes / 1024).toFixed(1)} KB`;
}
