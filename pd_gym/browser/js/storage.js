// Reads and writes the page's web storage. Isolated world.
const getStores = () => [localStorage, sessionStorage];

function readStorage() {
  return JSON.stringify(getStores().map(Object.entries));
}

function writeStorage(saved) {
  getStores().forEach((store, index) => {
    store.clear();
    for (const [key, value] of saved[index]) store.setItem(key, value);
  });
}
