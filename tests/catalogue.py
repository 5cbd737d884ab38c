"""A small world, and a use in it of every built-in process."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import xarray as xr

import supersim as ss
from supersim import (
    brains as b,
    fields as f,
    hybrid as h,
    management as m,
    organisms as o,
    people as p,
    surrogates as s,
)

MASK = np.ones((5, 6), bool)
MASK[1:3, 2] = False
PULSE = "every 2 day"
SERIES = xr.DataArray(
    [1.0, 4, 2],
    {"time": np.array(["2001-01-01", "2001-01-02", "2001-01-03"], "M8[ns]")},
    attrs={"units": "mm/day"},
)


def world(processes, mask=MASK):
    hills = 1 + np.arange(mask.size).reshape(mask.shape) % 7
    return ss.Model(
        grid=ss.Grid(mask.shape, cell="100 m", boundary=("periodic", "reflecting"), mask=mask),
        step="1 day",
        start="2001-01-01",
        state=[
            *(
                ss.Field(name, unit="kg/ha", initial=n)
                for name, n in {"a": 30, "b": 20, "c": 10}.items()
            ),
            ss.Field("hills", unit="kg/ha", initial=hills),
            ss.Field("rain", unit="mm/day", initial=1),
            ss.Field("air", unit="degC", initial=10, low=None),
            ss.Field("mood", initial=1, low=None, per="world"),
            ss.Species("deer", initial=60, traits={"size": ss.Trait(initial=1)}),
            ss.Species("vole", initial=3000, per_record=50, traits={"size": ss.Trait(initial=1)}),
        ],
        processes=[m.Change("a", name="roughen", plus="hills", when="start"), *processes],
    )


def step_selection():
    """Fitted to daily fixes that lie anywhere in the world."""
    x, y = np.random.default_rng(1).uniform(0, (600, 500), (30, 2)).T
    fixes = pd.DataFrame({"id": 1, "time": pd.date_range("2001", periods=30), "x": x, "y": y})
    middles = {"y": np.arange(50, 500, 100), "x": np.arange(50, 600, 100)}
    hills = xr.DataArray(1.0 + np.arange(30).reshape(5, 6) % 7, middles, attrs={"units": "kg/ha"})
    return ss.movement.fit(fixes, {"hills": hills}, seed=1)


SEXES, AGE, PARENTAGE = o.Sexes("deer"), o.Age("deer", longevity="5 day"), o.Parentage("deer")
LITTER = o.Litter("deer", litter=0.5, when=PULSE)
WALK = o.Walk("deer", diffusivity="2000 m^2/day")
MATE = o.Mate("deer", mate_radius="150 m", lasting=True)
DEATHS = o.BirthDeath("vole", birth="0.2 /day", death="0.2 /day")
ROADS = {"wide": shapely.LineString([(0, 50), (600, 400)]), "ring": shapely.box(350, 50, 550, 250)}
CHANCES = {"mortality": {"wide": 0.1, "ring": 0.02}, "turn_back": 0.4}

SENSES = [
    b.Around("a", "100 m", 4),
    b.Nearest("vole", "150 m"),
    b.Rays("200 m", 2, species="deer"),
    b.Own("size"),
    b.Here("mood"),
    b.Place(),
]
SETTLE = p.Settle("deer", memories=6, ties=4)
DAILY = [SETTLE, p.Plan("deer", reflection=4), p.Act("deer"), p.Talk("deer", small_talk=1)]
NEWS = p.Announce("deer", "feast", conceived="1 day", begins="3 day", lasts="2 day")
GATHER = p.Gather("deer", "a", catchability="0.2 /day", price=3, cost=2, where="x < 400 m")
VOICE = p.Voice("deer", p.VoiceStudent._untrained(4), decisions=["reflect", "talk"])
#: Trained in this world. tests/formats says how.
LEARNED = Path(__file__).parent / "formats/version-1/surrogates"
#: Each list ends with the process that it is there for.
USES = [
    [DEATHS, b.Think("deer", b.Brain(SENSES, speed="80 m/day", acts="resting", width=4))],
    [
        LITTER,
        b.Think("deer", b.Brain(SENSES[:1], speed=80, network="student", width=2), mutation=0.3),
    ],
    [f.Advection("a", east="150 m/day", north="-70 m/day")],
    [f.Allee("a", rate="1 /day", capacity=50, threshold=10)],
    [f.Atmosphere("rain", "air", name="sky", east=3, north=-1, inflow_temperature=5, ground=12)],
    [f.Competition("a", "b", effect="0.01 ha/kg/day")],
    [f.Decay("a", loss="0.1 /day")],
    [f.Decay("a", loss="0.1 /day"), f.Delay("a", delay="2.5 day", past={"3 day": 50})],
    [DEATHS, o.Regroup("vole"), f.Delay("vole.size", delay="2 day", longest="4 day", past=3)],
    [f.Diffusion("a", diffusivity="3000 m^2/day")],
    [f.Dispersal("a", kernel="student", distance="200 m", share=0.5, when=PULSE)],
    [f.Fire("a", ignition="10 /km^2/day", spread=0.4, consumed=0.5)],
    [f.Flow("a", "b", rate="0.1 /day")],
    [f.FoodWeb(["a", "b", "c"], [[0, 0, 0], [2, 0, 0], [1, "3 ha/kg/year", 0]], handling="1 day")],
    [f.Forcing("rain", SERIES, repeat=True)],
    [f.Infection("a", "b", "c", transmission=0.5, recovery=0.2)],
    [f.Landscape("b", average=20, spread=15, extent="200 m")],
    [f.Logistic("a", rate="0.3 /day", capacity="hills")],
    [f.Predation("b", "a", holling=3, attack=0.1, handling=0.01, efficiency=0.3)],
    [f.Regrowth("a", rate="0.2 /day", capacity=100)],
    [f.Seasons("mood", average=1, amplitude=0.5, spread=0.1)],
    [f.StageMatrix(["a", "b"], np.array([[0, 2], [0.4, 0.1]]), when=PULSE)],
    [f.Supply("c", supply="1 kg/ha/day")],
    [f.Taxis("a", "hills", attraction="1000 m^2*ha/kg/day")],
    [f.Vegetation("a", "b", rain=500, evaporation=20, uptake=1, efficiency=0.5, mortality=10)],
    [
        f.Weather(
            "rain",
            "air",
            wet_after_dry=0.3,
            wet_after_wet=0.7,
            wet_day_rain=6,
            mean_temperature=list(range(12)),
            temperature_spread=2,
            extent="300 m",
        )
    ],
    [h.Graze("deer", "a", appetite="8 kg/day", half_saturation=5)],
    [h.Shed("deer", "c", shedding="0.1 kg/day", where="x > 200 m")],
    [m.Change("deer.size", times=1.5, plus=0.1, where="a > 33", when=PULSE)],
    [m.Drought("mood", chance=0.5, severity=0.5)],
    [WALK, m.Fence("deer", where="x < 200 m", when="2 day to 5 day")],
    [m.Harvest("vole", fraction=0.3, quota=500, where="y > 100 m", when=PULSE)],
    [m.Release("deer", amount=5, traits={"size": 3}, where="hills > 3", when=PULSE)],
    [s.Emulate(LEARNED / "world.safetensors", steps=2, outside="warn")],
    [s.Leap(LEARNED / "leap.safetensors", outside="teacher")],
    [s.NeuralTerm(["a", "b"], ["a", "b", "c"], weights=LEARNED / "term.safetensors")],
    [AGE],
    [DEATHS],
    [o.CorrelatedWalk("deer", stride="60 m", stride_time="0.4 day", straightness=0.8)],
    [o.Crowding("deer", crowding="0.1 /day", capacity="2 /ha")],
    [o.Develop("deer", ["0.3 /day", "0.5 /day"])],
    [
        o.Disease(
            "deer",
            reservoir="c",
            uptake="0.02 ha/kg/day",
            transmission=1,
            recovery=0.2,
            incubation=1,
            virulence=0.1,
            waning=0.1,
        )
    ],
    [o.Disperse("deer", dispersal_distance="300 m")],
    [o.Drift("deer", east="70 m/day")],
    [
        o.Flock(
            "deer",
            speed="40 m/day",
            sight="80 m",
            spacing="20 m",
            alignment="0.3 /day",
            separation="0.3 /day",
            wander="0.1 /day",
        )
    ],
    [PARENTAGE, LITTER, o.Heritable("deer", "wit", average=0, spread=1, heritability=0.5)],
    [o.HomeRange("deer", home_radius="50 m", home_time="2 day")],
    [o.Hunt("deer", "vole", search="0.05 ha/day", handling="0.2 day")],
    [o.IdealFree("deer", "hills", looks="2 /day")],
    [SEXES, MATE, LITTER],
    [PARENTAGE, LITTER, o.Loci("deer", loci=3, allele_mutation=0.1)],
    [SEXES, MATE],
    [o.Metabolism("deer", upkeep=3, reserve=10, ration="size", ration_energy=1)],
    [LITTER, PARENTAGE],
    [ss.movement.Move("deer", step_selection())],
    [o.Drift("deer", east="90 m/day"), WALK, o.Crossing("deer", ROADS, **CHANCES, stride="40 m")],
    [WALK, o.PathRisk("deer", path_risk="1 /km")],
    [DEATHS, o.Regroup("vole")],
    [o.SelectHabitat("deer", "hills", looks="2 /day")],
    [SEXES],
    [o.Survival("deer", survival=0.5, survival_period="1 week")],
    [WALK, o.Territory("deer", territories=2)],
    [WALK],
    [LITTER, SETTLE],
    [SETTLE, NEWS, *DAILY[2:], DAILY[1]],
    DAILY[:3],
    [SETTLE, NEWS, *DAILY[1:]],
    [*DAILY, NEWS],
    [SETTLE, NEWS, *DAILY[1:], VOICE],
    [*DAILY, GATHER],
    [*DAILY, GATHER, m.Change("deer.money", to=9, when="start"), p.Trade("deer", local_price=1)],
    [
        *DAILY,
        GATHER,
        m.Change("deer.norm", to=0.8, when="start"),
        p.Agree("deer", meeting="2 day", aim=1, monitoring="1 /day", fine=0.1),
    ],
]
