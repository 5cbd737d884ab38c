"""The drawing of the network of ties."""

import supersim as ss
from supersim.people._portrait import agents_of
from supersim.viz.plots._network import MOST_PEOPLE, network


def test_a_town_is_drawn_as_those_nearest_in_the_network():
    town = ss.Simulation(ss.scenarios.load("village", size=200), seed=1)
    _, own, _, labels = network(agents_of(town, "person")[0], 0, "norm")
    assert len(labels) == MOST_PEOPLE and len(own) == 4
    assert {"Ada", *ss.people.portrait(town, "Ada").ties} <= set(labels["name"])
