exec python -m launch
