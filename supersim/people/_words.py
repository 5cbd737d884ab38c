"""The wording of people's names, memories, plans and reasons."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from supersim.core import listed
from supersim.people import _terms as terms

_NAMES = (
    "Ada Bruno Chen Dara Emil Farah Goran Hana Ivo Juno Kofi Lena Milo Nia Omar Pia Quinn Rosa "
    "Sami Tova Uma Vik Wren Xia Yusuf Zoe Arlo Bea Cyrus Dina Enzo Freya Gus Hugo Ines Jamal Kira "
    "Luis Mara Noor"
).split()
_CHARACTER = {
    "openness": ("conventional", "curious"),
    "conscientiousness": ("easy-going", "dutiful"),
    "extraversion": ("reserved", "outgoing"),
    "agreeableness": ("blunt", "kind"),
    "neuroticism": ("calm", "anxious"),
}
_DOING = (
    "sleeping",
    "eating",
    "working",
    "resting at home",
    "mingling at the haunt",
    "visiting {host}",
    "attending {host}'s gathering",
)
MEMORIES = {
    terms.SAW: "I saw {who}",
    terms.TALKED: "I talked with {who}",
    terms.TRADED: "I traded with {who}",
    terms.NEWS: "{who} {news}",
    terms.POOR: "my catch was poor",
    terms.AGREED: "we agreed on a limit",
    terms.BREACH: "{who} broke the limit",
    terms.FINED: "{who} fined me",
    terms.FOND: "I am fond of {who}",
    terms.EAGER: "I look forward to {who}'s gathering",
    terms.WARY: "{who} is not to be trusted",
    terms.SCARCE: "we are taking too much",
}
WHY = ("as planned", "out of hunger", "out of tiredness", "out of loneliness")
WHY_OUTING = {
    terms.REST: "for some quiet",
    terms.MINGLE: "for company",
    terms.WORK: "out of duty",
    terms.VISIT: "being fond of {host}",
    terms.ATTEND: "having heard of it",
}
PLAIN_CHOICES = {
    "plan": ("stay at home", "go out for company", "work late"),
    "talk": ("make small talk",),
}
#: What stands before a memory, in a choice that it gives.
LEAD_INS = {"reflect": "", "plan": "go along, since ", "talk": "say that "}


def name(number: int) -> str:
    turn, place = divmod(number - 1, len(_NAMES))
    return "a newcomer" if number < 1 else _NAMES[place] + (f" {turn + 1}" if turn else "")


def clock(second: int) -> str:
    day, rest = divmod(int(second), terms.DAY)
    return f"day {day + 1} at {rest // terms.HOUR:02}:{rest % terms.HOUR // 60:02}"


def character(personality: Mapping[str, float]) -> str:
    marked = [_CHARACTER[t][v > 0.5] for t, v in personality.items() if abs(v - 0.5) > 0.1]
    return listed(marked) if marked else "middling in every way"


def doing(activity: int, host: str) -> str:
    return _DOING[activity].format(host=host)


def timetable(plan: Iterable[int], host: str) -> list[tuple[str, str]]:
    found, hour = [], 0
    for activity, hours in groupby(plan):
        start, hour = hour, hour + len(list(hours))
        found.append((f"{start:02}:00-{hour:02}:00", doing(activity, host)))
    return found
