// Stores the typed position as the game's saved state, and opens the game.
const SIZE = 4;
const range = [...Array(SIZE).keys()];

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const values = event.target.rows.value.match(/\d+/g).map(Number);
  const tile = (x, y, value) => (value ? { position: { x, y }, value } : null);
  const cells = range.map((x) => range.map((y) => tile(x, y, values[y * SIZE + x])));
  const state = { grid: { size: SIZE, cells }, score: 0, over: false, won: false, keepPlaying: false };
  localStorage.setItem("gameState", JSON.stringify(state));
  location.assign("/");
});
