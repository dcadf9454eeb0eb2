# Starts the app. Keep one of the two servers, or write your own.
exec python server.py
# exec node server.js
