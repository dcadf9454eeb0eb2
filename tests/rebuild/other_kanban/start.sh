exec node board.js
