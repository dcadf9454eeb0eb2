export const EMOJI: Record<string, { symbol: string; label: string }> = {
  thumbsup: { symbol: "👍", label: "Thumbs up" },
  heart: { symbol: "❤️", label: "Heart" },
  party: { symbol: "🎉", label: "Party" },
  eyes: { symbol: "👀", label: "Eyes" },
  rocket: { symbol: "🚀", label: "Rocket" },
  check: { symbol: "✅", label: "Check mark" },
};
