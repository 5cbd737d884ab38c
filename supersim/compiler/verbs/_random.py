"""Counter-based random numbers.

A draw is a hash of the key of the organism, cell or world, the process's name, the step, and how
many draws that call of the rule has made. Each variate uses one draw, whatever its distribution,
so a change of parameter shifts no later draw.
"""

import hashlib
import math
from typing import Any

import numpy as np

from supersim.compiler._lowering import floor, jitable, outlined, rarely
from supersim.compiler._proxy import fault_code, require, unchanging

# SplitMix64: Steele, Lea and Flood (2014), with Stafford's finaliser.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_M1, _M2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_1, _12, _16, _27, _30, _31, _48, _255 = map(np.uint64, (1, 12, 16, 27, 30, 31, 48, 255))
_ONE = np.float64(1).view(np.uint64)
_SMALL_RANGE = 2**16
LARGEST_WHOLE = 2**63 - 1024  # the last that a float holds too

_BAD_RANGE = fault_code("ss.integer(me, n) needs n of 1 or more, and not an enormous one.")
_BAD_RATE = fault_code("ss.exponential got a rate that is negative or NaN.")


def name_key(name: str) -> int:
    """A 64-bit key that depends on the text alone."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")


@jitable
def mix(z: Any) -> Any:
    z = (z ^ (z >> _30)) * _M1
    z = (z ^ (z >> _27)) * _M2
    return z ^ (z >> _31)


@jitable
def new_id(bits: Any) -> Any:
    """A positive int64 from 64 random bits. Zero stays free to mean "nobody"."""
    return np.int64((bits >> _1) | _1)


@jitable
def fraction(bits: Any) -> Any:
    """Uniform on [0, 1): the bits of a float from 1 to 2, since AVX2 cannot convert an int64."""
    return np.uint64(bits >> _12 | _ONE).view(np.float64) - 1.0


@jitable
def draw(me: Any) -> Any:
    me._stream += GOLDEN
    return mix(me._stream)


@jitable
def uniform(me: Any) -> float:
    """A random number from 0 up to 1."""
    return float(fraction(draw(me)))


@jitable
def integer(me: Any, n: int) -> int:
    """A random whole number from 0 to n - 1."""
    require(me, (n >= 1) & (n <= LARGEST_WHOLE), _BAD_RANGE)
    bits = draw(me)
    if n < _SMALL_RANGE:  # in whole numbers, which is faster, and uneven by at most 1 in 2^32
        return int(np.int64((bits >> _16) * np.uint64(n) >> _48))
    return int(fraction(bits) * int(n))


@jitable
def exponential(me: Any, rate: float) -> float:
    """A random wait until an event that comes at this rate. At rate 0 it is infinite."""
    require(me, rate >= 0, _BAD_RATE)
    wait = -math.log(1.0 - uniform(me))
    return wait / rate if rate > 0 else math.inf


@jitable
def normal(me: Any) -> float:
    """A random number with mean 0 and standard deviation 1."""
    return float(normal_from(draw(me)))


@jitable
def rounded(me: Any, amount: Any) -> Any:
    """Rounded up or down at random, so that the mean is kept."""
    whole, u = floor(amount), uniform(me)
    return whole + 1 if amount != whole and u < amount - whole else whole


def _layers(n: int = 256, edge: float = 3.6541528853610088) -> np.ndarray:
    """Right-hand edges of n strips of equal area under a Gaussian (Marsaglia and Tsang 2000)."""
    height = math.exp(-(edge**2) / 2)
    area = edge * height + math.sqrt(math.pi / 2) * math.erfc(edge / math.sqrt(2))
    edges = [area / height, edge]
    while len(edges) < n:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _layers()


@jitable
def normal_from(bits: Any) -> float:
    layer = np.int64(bits & _255)
    x = (2 * fraction(bits) - 1) * unchanging(_EDGES, layer)
    return _normal_outside(bits) if rarely(abs(x) >= unchanging(_EDGES, layer + 1)) else x


@outlined
def _normal_outside(bits: Any) -> float:
    """The 1.5% of draws that miss the ziggurat's rectangles."""
    state = bits
    while True:
        layer = np.int64(bits & _255)
        x = (2 * fraction(bits) - 1) * _EDGES[layer]
        if abs(x) < _EDGES[layer + 1]:
            return x
        while layer == 0:
            state += GOLDEN
            beyond = -math.log(1 - fraction(mix(state))) / _EDGES[1]
            state += GOLDEN
            if -2 * math.log(1 - fraction(mix(state))) > beyond * beyond:
                return math.copysign(_EDGES[1] + beyond, x)
        outer, inner = _EDGES[layer], _EDGES[layer + 1]
        below, above = math.exp(-outer * outer / 2), math.exp(-inner * inner / 2)
        state += GOLDEN
        if below + fraction(mix(state)) * (above - below) < math.exp(-x * x / 2):
            return x
        state += GOLDEN
        bits = mix(state)
