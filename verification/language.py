"""A real language model as the voice of a village: python -m verification.language [--model NAME]

Decoding is greedy and unconstrained, so an answer may be any text. The wording of the question was
chosen among four, on two made-up people, and was not tuned on this run.
"""

from __future__ import annotations

import argparse
import json
import time

import pandas as pd

import supersim as ss
from supersim.people._voice import OUTCOMES


def summary(said: pd.DataFrame) -> dict[str, object]:
    """How many answers were usable, and whether they merely follow the order of the list."""
    usable = said[said["outcome"] == "usable"]
    pairs = list(zip(usable["options"], usable["choice"], usable["answer"], strict=True))
    return {
        "asked": len(said),
        **{o: n for o in OUTCOMES if (n := int((said["outcome"] == o).sum()))},
        "first option": sum(options[0] == choice for options, choice, _ in pairs),
        "last option": sum(options[-1] == choice for options, choice, _ in pairs),
        "either, by chance": round(sum(1 / len(options) for options, _, _ in pairs), 1),
        "said more": sum(len(a.split()) > len(choice.split()) + 3 for _, choice, a in pairs),
        "kinds": {kind: int(n) for kind, n in usable["kind"].value_counts().items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--url")
    parser.add_argument("--people", type=int, default=12, help="for how many it chooses")
    parser.add_argument("--replicates", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    village = ss.scenarios.load("village")
    run = {"replicates": options.replicates, "seed": options.seed}
    mind = ss.words.LanguageModel(options.model, url=options.url, timeout=600)
    voice = ss.people.Voice("person", mind, where=f"number <= {options.people}")

    began = time.process_time()
    said = voice.transcript(village, **run)
    print(f"{len(said)} questions took {time.process_time() - began:.0f} s of processor time.")
    for decision, own in [*said.groupby("decision"), ("all", said)]:
        print(f"{decision}: {summary(own)}")

    taught, _ = ss.surrogates.distil(voice.added_to(village), voice.name, report=False, **run)
    (student,) = (p.mind for p in taught.processes if p.name == voice.name)
    print(json.dumps({key: student.card[key] for key in ("weights", "taught", "agreement")}))
    students = ss.people.Voice("person", student).added_to(village)
    for name, model in {"default mind": village, "student": students}.items():
        ss.run(model, "1 day", seed=0, progress=False)  # compiles
        began = time.process_time()
        last = ss.run(model, replicates=100, seed=100, threads=1, progress=False).isel(time=-1)
        took = time.process_time() - began
        means = {
            output: f"{last[output].mean():.1f} ± {1.96 * last[output].std(ddof=1) / 10:.1f}"
            for output in ("heard_of_party", "guests", "ties_each")
        }
        print(f"{name}: 100 villages in {took:.1f} s of processor time, {means}")


if __name__ == "__main__":
    main()
