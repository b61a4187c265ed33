"""What Python callers hold: `load`, `Recognizer` and `Identifier`. All the wiring is here."""
