"""`Voice`: the process by which a language model, or its student, chooses for people."""

from __future__ import annotations

import copy
import hashlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from supersim import Field, Grid, Model, ModelError, Simulation
from supersim.core import suggest, whole_number
from supersim.core.model import AddedState, Declaration, State, StudentProcess, check_model
from supersim.engine.loop import ShowProgress
from supersim.engine.stages import chosen, keyed_uniforms
from supersim.engine.state import Batch
from supersim.learned.language import Cause, LanguageModel, NoAnswerError, NotTakenError
from supersim.people._choices import DECISIONS, Decision
from supersim.people._plan import Plan
from supersim.people._portrait import OVERRIDES, Agents
from supersim.people._settle import Settle
from supersim.people._talk import Talk
from supersim.people._traits import PeopleProcess
from supersim.people._voice_menus import LONGEST, Menus, menus
from supersim.people._voice_student import VoiceStudent
from supersim.people._voice_words import question, understood

if TYPE_CHECKING:
    import pandas as pd

OUTCOMES = ("usable", "illegal", "nonsense", *get_args(Cause))


@dataclass(frozen=True)
class Exchange:
    """One question, and what came of it."""

    replicate: int
    time: str
    person: str
    decision: str
    outcome: str
    choice: str | None
    kind: str | None
    answer: str
    options: tuple[str, ...]
    prompt: str
    #: For a student: who chose and when, the menu, and the place in it that was chosen.
    id: int
    second: int
    inputs: np.ndarray
    is_open: np.ndarray
    place: int | None


class Voice(StudentProcess, PeopleProcess):
    """Let a language model, or a student of one, reflect, plan and talk for people.

    It is shown a person and, in random order, up to three legal choices of each kind. Whoever gets
    no usable answer is left to the default mind. The fields `voice_usable`, `voice_illegal`,
    `voice_nonsense`, `voice_timeout`, `voice_rate_limit`, `voice_unreachable`, `voice_refusal` and
    `voice_malformed` count the outcomes. It stands after `Settle`, and before `Plan` and `Talk`.

    A language model is never written to a file, so no file can make SuperSim load or contact one.

    Args:
        mind: An `ss.words.LanguageModel`; or a `VoiceStudent`, or its file.
        decisions: Any of "reflect", "plan" and "talk".
        max_tokens: The length at which an answer is cut off.
        retry: Whether to ask again where the cache holds a failure. Without it a run repeats its
            timeouts and bad replies. A question that was not sent, or was turned away, is always
            asked again.
        outside: With "warn" a student runs even if the report of `distil` failed it.
        where: For whom it chooses, such as "number <= 3".

    Attributes:
        mind: The language model or the student.
    """

    _listener: Callable[[Batch, Exchange], None] | None = None
    _takes_where = True

    def __init__(
        self,
        species: str,
        mind: LanguageModel | VoiceStudent | str | Path,
        *,
        decisions: Sequence[str] | str = DECISIONS,
        max_tokens: int = 48,
        retry: bool = False,
        outside: Literal["warn"] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(species, **keywords)
        given = list(decisions) if isinstance(decisions, list | tuple | set) else [decisions]
        for decision in given or [None]:
            if decision not in DECISIONS:
                hint = suggest(decision, DECISIONS)
                raise ModelError(f"There is no decision {decision!r}. {hint}")
        if not isinstance(retry, bool):
            raise ModelError(f"retry is True or False, but got {retry!r:.60}.")
        self._decisions = tuple(decision for decision in DECISIONS if decision in given)
        self._max_tokens, self._retry = whole_number(max_tokens, "max_tokens", 1), retry
        self.mind = mind if isinstance(mind, LanguageModel) else _student(mind, species)
        self._follow_report(None if isinstance(mind, LanguageModel) else self.mind, outside)
        settings = {k: v for k, v in self._arguments[1].items() if k not in ("species", "mind")}
        self._arguments = (species, self.mind), settings
        if isinstance(mind, LanguageModel):
            # A description can only name it, and a checkpoint must know it from another.
            about = mind._source.identity, self._decisions, max_tokens, self.when, self.where
            digest = hashlib.sha256(repr(about).encode()).hexdigest()[:16]
            self._origin = {"weights": f"{mind.name} {digest}"}
        else:
            self._uses_torch = True
            learned = self.mind.card.get("taught", {})  # type: ignore[union-attr]
            self._decisions = tuple(d for d in self._decisions if learned.get(d, True))

    def added_to(self, model: Model) -> Model:
        """The model with this process in its proper place, instead of any other of its name."""
        check_model(model)
        if any(p.name == self.name for p in model.processes):
            return model.replace({self.name: self})
        for process in model.processes:
            if isinstance(process, Plan | Talk) and process.subject == self.subject:
                return model.replace({process.name: [self, process]})
        raise ModelError(
            f"{self.name} has nothing to choose. Add ss.people.Plan({self.subject!r}) to the model."
        )

    def transcript(
        self,
        model: Model,
        duration: str | None = None,
        *,
        replicates: int = 1,
        seed: int,
        progress: ShowProgress = None,
    ) -> pd.DataFrame:
        """Every question of a run, with the language model's own words and what came of them.

        It runs the model with this voice, as `ss.run` would. So with the seed of an earlier run,
        every answer comes from the cache.
        """
        import pandas as pd

        columns = "replicate time person decision outcome choice kind answer options prompt".split()
        exchanges = self._exchanges(model, duration, replicates, seed, progress)
        return pd.DataFrame([[getattr(e, c) for c in columns] for e in exchanges], columns=columns)

    def _with(self, student: VoiceStudent) -> Voice:
        settings = {k: v for k, v in self._arguments[1].items() if k not in ("max_tokens", "retry")}
        return Voice(self.subject, student, **settings)

    @property
    def _teacher(self) -> LanguageModel:
        if not isinstance(self.mind, LanguageModel):
            raise ModelError(f"{self.name} has a student, which gives no words to read or distil.")
        return self.mind

    def _exchanges(
        self, model: Model, duration: str | None, replicates: int, seed: int, progress: ShowProgress
    ) -> list[Exchange]:
        recorded: list[tuple[Batch, Exchange]] = []
        recorder = copy.copy(self)
        recorder.mind, recorder._listener = self._teacher, lambda *both: recorded.append(both)
        model = recorder.added_to(model)
        if not (duration := duration or model.duration):
            raise ModelError("This model has no duration of its own. Give one, such as '2 day'.")
        simulation = Simulation(model, replicates=replicates, seed=seed)
        simulation.run(duration, every=duration, progress=progress)
        firsts = {id(b): w.start for w, b in simulation._live.items()}
        found = [replace(e, replicate=firsts[id(batch)] + e.replicate) for batch, e in recorded]
        return sorted(found, key=lambda e: (e.replicate, e.second))

    def declare_state(self, state: State) -> AddedState:
        super().declare_state(state)
        fields = [
            Field(f"voice_{outcome}", per="world", doc=f"decisions put to a voice: {outcome}")
            for outcome in OUTCOMES
        ]
        return AddedState(fields)

    def declare_use(self, state: State, grid: Grid | None) -> Declaration:
        writes = [
            *(f"{self.subject}.{trait}" for trait in OVERRIDES.values()),
            *(field.name for field in self.declare_state(state).fields),
        ]
        return self._declaration(state, grid, [*Agents.reads(state, self.subject), *writes], writes)

    def check_in_model(self, model: Model, end: float) -> None:
        own = [p for p in model.processes if p.subject == self.subject]
        place = [p.name for p in own].index(self.name)
        before, later = ({type(p) for p in part} for part in (own[:place], own[place:]))
        # Reflection and talk fall due in Talk, so they can also be chosen at the end of a step.
        if Settle in later or (Plan in before and ("plan" in self._decisions or Talk in later)):
            raise ModelError(
                f"{self.name} must stand after Settle, and before Plan and Talk. Its "
                "added_to(model) puts it there."
            )

    def _act(self, batch: Batch) -> None:
        agents, is_voiced = Agents(batch, self.subject), chosen(batch, self.name, self.subject)
        for decision in self._decisions:
            rows = agents.due(decision)
            if not len(rows := rows[is_voiced[rows]]):
                continue
            offered = menus(batch, self.subject, rows, decision)
            keys, worlds = agents.table["id"][offered.rows], agents.table.worlds()[offered.rows]
            salt = int(batch.salt[0]) ^ DECISIONS.index(decision)
            uniforms = keyed_uniforms(keys.view(np.uint64), salt, LONGEST)
            if isinstance(self.mind, LanguageModel):
                for exchange in self._ask(agents, decision, offered, uniforms):
                    batch.fields[f"voice_{exchange.outcome}"][exchange.replicate] += 1
                    if self._listener:
                        self._listener(batch, exchange)
            else:
                agents.table[OVERRIDES[decision]][offered.rows] = self.mind._draw(offered, uniforms)
                batch.fields["voice_usable"][:, 0] += np.bincount(worlds, minlength=batch.size)

    def _ask(
        self, agents: Agents, decision: Decision, offered: Menus, uniforms: np.ndarray
    ) -> Iterator[Exchange]:
        worlds = agents.table.worlds()
        for row, codes, inputs, own in zip(
            offered.rows, offered.codes, offered.inputs, uniforms, strict=True
        ):
            legal = {choice.code: choice for choice in agents.choices(row, decision)}
            # Shuffled, or a model that favours the first option would pass for the default mind.
            places = [int(place) for place in own.argsort() if codes[place] in legal]
            options = [legal[codes[place]] for place in places]
            person, words = agents.portrait(row, decision), tuple(c.words for c in options)
            prompt = question(person, decision, words)
            outcome, index, answer = self._answer(prompt, words)
            if index is not None:
                agents.choose(row, decision, options[index])
            yield Exchange(
                replicate=int(worlds[row]),
                time=person.time,
                person=person.name,
                decision=decision,
                outcome=outcome,
                choice=None if index is None else words[index],
                kind=None if index is None else options[index].kind,
                answer=answer,
                options=words,
                prompt=prompt,
                id=person.id,
                second=agents.now,
                inputs=inputs,
                is_open=codes > 0,
                place=None if index is None else places[index],
            )

    def _answer(self, prompt: str, options: Sequence[str]) -> tuple[str, int | None, str]:
        try:
            answer = self._teacher.ask(prompt, max_tokens=self._max_tokens, retry=self._retry)
        except NoAnswerError as error:
            advice = "A run repeats this failure, unless the Voice is given retry=True."
            if isinstance(error, NotTakenError):
                advice = "The next run asks again."
            warnings.warn(
                f"{error} The default mind decides instead: see voice_{error.cause}.total. "
                + advice,
                stacklevel=1,
            )
            return error.cause, None, str(error)
        return *understood(answer, options), answer


def _student(given: Any, species: str) -> VoiceStudent:
    is_named = isinstance(given, str) and given.endswith(".safetensors")
    if not (is_named or isinstance(given, VoiceStudent | Path | bytes)):
        raise ModelError(
            "The mind of a Voice is an ss.words.LanguageModel(...), a student, or a student's "
            '.safetensors file. A scenario file can give only mind = {file = "NAME.safetensors"}.'
        )
    return VoiceStudent._argument(given, "Voice", "mind", f"The voice of {species}")
