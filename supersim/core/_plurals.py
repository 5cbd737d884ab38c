"""The plural of an animal's name, for sentences."""

#: Endings that do not change, and then those that change oddly.
_SAME = tuple(
    "deer elk moose bison buffalo cattle sheep boar antelope wildebeest grouse fish trout salmon "
    "carp herring krill lynx pike cod prey plankton people young ed s".split()
)
_ODD = {"mongoose": "mongooses", "goose": "geese", "ouse": "ice", "person": "people", "lf": "lves"}
_ODD |= {"muskox": "muskoxen", "x": "xes", "ch": "ches", "sh": "shes", "ly": "lies", "ny": "nies"}


def plural(name: str) -> str:
    if name.endswith(_SAME):
        return name
    end = next((end for end in _ODD if name.endswith(end)), "")
    return name.removesuffix(end) + _ODD.get(end, "s")
