"""Inheritance from two parents."""

import math
from dataclasses import replace
from typing import Any

from supersim import Grid, ModelError, Parameter, Species, Trait, find, integer, normal, uniform
from supersim.extend import AddedState, Declaration, Rule, State, whole_number
from supersim.extend.queries import parse_unit


class _Inherited(Rule):
    """Runs at birth, when the young still holds its mother's genes. Without a father, she selfs."""

    default_when = "birth"

    def _check_order(self, state: State) -> None:
        self.require_trait(state, "father", "Parentage", "before it")
        if self.when != "birth":
            raise ModelError(f"{self.name} acts at birth, so it takes no `when`.")


class Heritable(_Inherited):
    """A quantitative trait under the infinitesimal model.

    Its breeding value, TRAIT_genes, is the mean of the parents', with segregation of half the
    founders' additive variance, and mutation. The trait is that plus chance. Segregation does not
    shrink with inbreeding. Its parameters are named SPECIES.TRAIT.keyword.

    Args:
        trait: The name of the trait, which is added to the species.
        unit: That of the trait.
        average, spread: Parameters: the founders' mean and standard deviation, in that unit.
    """

    heritability = Parameter("1", "share of the founders' variance that is genetic", low=0, high=1)
    mutation = Parameter(
        "1", "new genetic variance in a birth, over the founders' total", value=0, low=0
    )
    action_name = "inherit_{value}"

    def __init__(self, species: str, trait: str, *, unit: str = "1", **keywords: Any) -> None:
        self._unit = parse_unit(unit, trait)
        self.extra_parameters = {
            "average": Parameter(self._unit.text, f"mean {trait} of founders"),
            "spread": Parameter(
                self._unit.change, f"standard deviation of founders' {trait}", low=0
            ),
        }
        roles = {"kin": species, "value": trait, "genes": f"{trait}_genes"}
        super().__init__(species, roles=roles, **keywords)
        self.parameter_owner = keywords.get("name") or f"{species}.{trait}"

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        if me.genes == 0:  # neither inherited nor stated in a release
            me.genes = p.average + p.spread * math.sqrt(p.heritability) * normal(me)
        elif me.parent:
            father = find(world.kin, me.father)
            midparent = (me.genes + world.kin[father].genes) / 2 if father >= 0 else me.genes
            segregation = p.spread * math.sqrt(p.heritability / 2 + p.mutation)
            me.genes = midparent + segregation * normal(me)
        me.value = me.genes + p.spread * math.sqrt(1 - p.heritability) * normal(me)

    def declare_state(self, state: State) -> AddedState:
        self._check_order(state)
        name, genes = self.roles["value"], self.roles["genes"]
        own = self.find_in_state(state, self.subject, Species)
        if genes in own.traits and not own.traits[genes].inherit:
            raise ModelError(f"{self.name} needs {own.name}.{genes} declared with inherit=True.")
        unit, zero = self._unit.text, self._unit.from_si(0)
        inherited = Trait(unit, initial=zero, inherit=True, doc=f"breeding value of {name}")
        return AddedState(traits={name: Trait(unit, doc="a heritable trait"), genes: inherited})

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        return replace(super().declare_use(state, grid), differences=["spread"])


class Loci(_Inherited):
    """Unlinked neutral loci in diploids.

    The trait `alleles` holds two numbers for each locus, the mother's and then the father's, and
    `heterozygosity` the share of loci at which they differ. Founders have allele 0, or with the
    chance `allele_frequency` one of the others. A mutation gives any other allele.

    Args:
        loci: How many there are.
    """

    allele_count = Parameter("1", "alleles at a locus", value=2, low=2, whole=True)
    allele_frequency = Parameter(
        "1", "founders' share of alleles other than 0", value=0.5, low=0, high=1
    )
    allele_mutation = Parameter("1", "chance that a copy mutates", value=0, low=0, high=1)

    def __init__(self, species: str, *, loci: int = 10, **keywords: Any) -> None:
        super().__init__(species, roles={"kin": species}, **keywords)
        self._loci = whole_number(loci, f"{self.name}'s number of loci", 1)

    @staticmethod
    def rule(me: Any, p: Any, world: Any) -> None:
        father, kinds, unlike = find(world.kin, me.father), int(p.allele_count), 0
        for at in range(0, len(me.alleles), 2):
            # A fork that adds loci gives founders' alleles to everyone.
            if me.parent == 0 or world._elapsed == 0:
                egg, sperm, chance = 0, 0, p.allele_frequency
            else:
                egg, side = me.alleles[at + integer(me, 2)], at + integer(me, 2)
                sperm = world.kin[father].alleles[side] if father >= 0 else me.alleles[side]
                chance = p.allele_mutation
            egg, sperm = _changed(me, egg, kinds, chance), _changed(me, sperm, kinds, chance)
            me.alleles[at], me.alleles[at + 1] = egg, sperm
            unlike += egg != sperm
        me.heterozygosity = 2 * unlike / len(me.alleles)

    def declare_state(self, state: State) -> AddedState:
        self._check_order(state)
        traits = {
            "alleles": Trait(kind=int, size=2 * self._loci, inherit=True, doc="two for each locus"),
            "heterozygosity": Trait(low=0, high=1, doc="share of loci with unlike alleles"),
        }
        return AddedState(traits=traits)


def _changed(me: Any, allele: int, kinds: int, chance: float) -> int:
    return (allele + 1 + integer(me, kinds - 1)) % kinds if uniform(me) < chance else allele
