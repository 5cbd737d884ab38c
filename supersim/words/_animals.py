"""The animals that can be named. Every number is chosen as plausible, and none is measured."""

from dataclasses import dataclass

from supersim.core import plural


@dataclass(frozen=True)
class Animal:
    name: str
    #: In kg.
    mass: float
    #: Growth of a sparse, well-fed population, per year.
    growth: float
    #: Animals to a km², on land of usual lushness.
    density: float = 0
    #: The lightest and heaviest of its usual prey, in kg, and the one that it gets if it has none.
    prey_mass: tuple[float, float] | None = None
    usual_prey: str = ""
    home: str = "grassland"
    synonyms: str = ""

    @property
    def plural(self) -> str:
        return plural(self.name.replace("_", " "))

    @property
    def grazes(self) -> bool:
        return self.density > 0

    @property
    def hunts(self) -> bool:
        return self.prey_mass is not None

    @property
    def swims(self) -> bool:
        return self.home in ("lake", "sea")

    @property
    def appetite(self) -> float:
        """In kg a day, by Kleiber's exponent."""
        return float((0.2 if self.hunts else 0.1) * self.mass**0.75)


# Name, mass, growth, density, home, and other names. Those that eat small invertebrates or seeds
# are taken to live on the plants.
_GRAZERS = """
deer 60 0.45 12 forest roe_deer red_deer mule_deer fallow_deer white_tailed_deer stag doe fawn dear
elk 250 0.35 6 forest wapiti
moose 400 0.3 1.5 forest meese
reindeer 110 0.3 3 tundra caribou
bison 600 0.25 4 grassland
buffalo 550 0.25 5 savanna
muskox 280 0.25 1 tundra musk_ox musk_oxen muskoxen
yak 400 0.25 3 mountains
cattle 500 0.25 20 grassland cow bull ox oxen calf livestock
sheep 55 0.45 40 grassland lamb ewe ram bighorn
goat 50 0.5 20 mountains ibex chamois mountain_goat
horse 400 0.25 4 grassland pony mustang
donkey 200 0.25 4 scrubland burro
camel 500 0.2 1 desert
llama 110 0.3 6 mountains alpaca guanaco vicuna
boar 70 0.8 8 forest pig hog warthog swine
antelope 50 0.45 10 grassland pronghorn saiga oryx kudu springbok
gazelle 22 0.55 20 savanna
impala 50 0.45 20 savanna
zebra 280 0.3 8 savanna
wildebeest 200 0.35 15 savanna gnu
giraffe 900 0.2 1 savanna
elephant 3500 0.1 1 savanna
rhino 1500 0.12 0.5 savanna rhinoceros
hippo 1400 0.15 2 wetland hippopotamus
kangaroo 35 0.45 20 scrubland wallaby roo
koala 8 0.3 30 forest
panda 100 0.15 1 forest
monkey 7 0.3 40 rainforest baboon macaque lemur
gorilla 130 0.1 2 rainforest
sloth 5 0.25 50 rainforest
tapir 220 0.2 1 rainforest
capybara 50 0.6 30 wetland
beaver 20 0.45 8 wetland
rabbit 1.8 1.6 300 grassland bunny cottontail
hare 2.5 1.3 80 grassland snowshoe_hare jackrabbit
marmot 4 0.6 50 mountains groundhog prairie_dog
squirrel 0.4 1.1 200 forest chipmunk
hedgehog 0.8 0.7 40 grassland
rat 0.3 2 1000 grassland
mouse 0.02 2.5 2000 grassland mice rodent gerbil
vole 0.03 2.5 2000 grassland
lemming 0.06 2.2 1000 tundra
goose 4 0.5 40 wetland geese swan
duck 1 0.8 60 wetland mallard
grouse 0.7 0.9 40 tundra ptarmigan partridge pheasant quail
chicken 2 1 200 grassland hen turkey
bird 0.04 1.1 300 forest songbird sparrow finch pigeon robin parrot
frog 0.03 1.6 2000 wetland toad
lizard 0.05 1 1000 desert gecko iguana
tortoise 10 0.15 20 desert turtle
insect 0.001 3 100000 grassland grasshopper locust bug beetle butterfly bee caterpillar ant aphid
fish 0.3 1.2 2000 lake minnow perch roach
trout 0.6 0.9 1000 lake
salmon 4 0.7 300 lake
carp 3 0.8 500 lake
herring 0.2 1 5000 sea sardine anchovy mackerel
krill 0.001 2.5 1000000 sea shrimp zooplankton
urchin 0.1 0.9 10000 sea sea_urchin
"""
# Name, mass, growth, the range of its prey's mass, its usual prey, home, and other names.
_HUNTERS = """
wolf 40 0.45 15 700 deer forest wolve timber_wolf
fox 6 0.6 0.01 5 rabbit grassland vixen arctic_fox
coyote 14 0.5 0.01 60 rabbit grassland
jackal 10 0.5 0.01 25 hare savanna
dingo 16 0.5 1 60 kangaroo scrubland
dog 22 0.5 1 250 impala savanna wild_dog
lynx 18 0.4 0.5 70 hare forest canada_lynx bobcat
cat 4 0.7 0.01 2 mouse grassland wildcat kitten
puma 55 0.3 10 450 deer mountains cougar mountain_lion panther
lion 160 0.3 40 1000 zebra savanna lioness
tiger 190 0.25 30 700 deer forest
leopard 50 0.3 5 120 impala savanna snow_leopard
jaguar 80 0.3 4 250 capybara rainforest
cheetah 45 0.35 10 70 gazelle savanna
hyena 55 0.3 15 300 wildebeest savanna hyaena
bear 200 0.2 3 450 deer forest grizzly grizzly_bear black_bear brown_bear
polar_bear 400 0.15 50 200 seal tundra
wolverine 14 0.3 0.5 120 hare tundra
badger 11 0.4 0.001 2 vole forest raccoon
weasel 0.2 1 0.01 2 vole grassland stoat ermine ferret marten mink
otter 9 0.35 0.05 5 fish wetland sea_otter
owl 1 0.5 0.01 0.5 mouse forest barn_owl snowy_owl
hawk 1 0.45 0.01 2 vole grassland falcon kestrel buzzard raptor bird_of_prey birds_of_prey
eagle 5 0.25 0.3 6 hare mountains
heron 2 0.4 0.02 1 frog wetland stork osprey
snake 1 0.5 0.01 0.5 mouse desert rattlesnake python viper
crocodile 250 0.2 0.3 300 fish wetland alligator croc caiman
pike 5 0.5 0.05 2 fish lake bass
cod 6 0.5 0.05 1 herring sea tuna
penguin 5 0.3 0.001 0.3 krill sea
seal 90 0.25 0.1 8 herring sea sea_lion
dolphin 180 0.15 0.1 8 herring sea
shark 300 0.15 0.1 100 herring sea
orca 3500 0.1 3 400 seal sea killer_whale
whale 25000 0.1 0.001 0.3 krill sea
"""
#: Hunters that can also live on plants, and their density.
_OMNIVORES = {"bear": 0.2}


def _table() -> dict[str, Animal]:
    found = {}
    for name, mass, growth, density, home, *more in map(str.split, _GRAZERS.strip().splitlines()):
        numbers = float(mass), float(growth), float(density)
        found[name] = Animal(name, *numbers, home=home, synonyms=" ".join(more))
    for row in _HUNTERS.strip().splitlines():
        name, mass, growth, low, high, prey, home, *more = row.split()
        numbers = float(mass), float(growth), _OMNIVORES.get(name, 0)
        found[name] = Animal(name, *numbers, (float(low), float(high)), prey, home, " ".join(more))
    return found


ANIMALS = _table()


def named(name: str, number: float = 2) -> str:
    """An animal's name, in the plural unless there is one of it. Other names stay as they are."""
    return ANIMALS[name].plural if name in ANIMALS and number != 1 else name.replace("_", " ")
