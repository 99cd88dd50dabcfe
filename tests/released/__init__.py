"""The interface that the 0.1.0 manual shows. The JSON files are recordings of it: never edit them."""
