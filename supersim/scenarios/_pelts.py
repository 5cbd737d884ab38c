"""What a model that was fitted to `hudson_bay_pelts` remembers of them, as a fit writes it."""

_EARLY = "e41d64dba56b54e1489ca219262b06d190bbc95356a3a46aa486e5554332cd7600f6112f8e614d39a64332fe"
_LATE = "dc4bc886a991b89e3b1fba06fb4a379d811af159c30c6b3a464d14ac54e87e27274dfec66b5f40c0"
PELTS = {
    "hare": [
        {"times": _EARLY, "number": 11, "hash": "fd"},
        {"times": _LATE, "number": 10, "hash": "7d"},
    ],
    "lynx": [
        {"times": _EARLY, "number": 11, "hash": "eb"},
        {"times": _LATE, "number": 10, "hash": "53"},
    ],
}
