"""The server behind `fangyan serve`: an OpenAI-compatible API, live audio and a web page."""
