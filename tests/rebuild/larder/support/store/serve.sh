exec python -m http.server --directory /state 9001
