"""From what was typed to one optimiser or several."""

from typing import Any

import landscape as ls
from landscape.cli.inputs import blaming, number, split
from landscape.errors import InputError

_USUAL_MOMENTUM = 0.9
_WORDS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False) | {"none": None}
_SPELLINGS = {"lr": "learning_rate", "learning-rate": "learning_rate", "batch-size": "batch_size"}
_FOR_ANY_OPTIMISER = ("steps", "batch_size", "seed", "precision")


def with_arguments(settings: dict[str, Any], texts: list[str] | None, flag: str = "--arg") -> dict[str, Any]:
    """The settings, with those of these `NAME=VALUE` texts."""
    settings = dict(settings)
    for text in texts or []:
        with blaming(flag, text):
            name, equals, rest = (part.strip() for part in text.partition("="))
            name, value = split(_SPELLINGS.get(name, name) + equals + rest, settings)
            if value.lower() in _WORDS:
                settings[name] = _WORDS[value.lower()]
            elif value.isidentifier():
                settings[name] = value
            else:
                settings[name] = int(value) if value.isdecimal() else number(value)
    return settings


def usual_rivals(shared: dict[str, Any], varied: list[str]) -> list[str]:
    if "momentum" in varied:
        return ["sgd", "nesterov"]
    momentum = "" if "momentum" in shared else f":momentum={_USUAL_MOMENTUM}"
    return ["sgd:momentum=0", f"sgd{momentum}", f"nesterov{momentum}", "adam"]


def descents_from(texts: list[str], shared: dict[str, Any], varied: list[str]) -> list[ls.Descent]:
    """Each optimiser gets its own settings, and those of the `shared` ones that it can take."""
    specs = [part for text in texts for part in ([text] if ":" in text else text.split(","))]
    chosen = []
    for name, _, rest in (spec.partition(":") for spec in specs):
        own = with_arguments({}, rest.split(",") if rest else [], f"--optimizer {name}:")
        if twice := own.keys() & varied:
            raise InputError(f"--optimizer {name}:{rest}: {min(twice)} is also an axis.")
        chosen.append((ls.Descent(name.strip()), own))

    def suits(descent: ls.Descent, setting: str) -> bool:
        return setting in _FOR_ANY_OPTIMISER or descent.takes("learning_rate" if setting == "schedule" else setting)

    # A setting that suits none is passed to all, for them to refuse.
    unwanted = {setting for setting in shared if not any(suits(descent, setting) for descent, _ in chosen)}
    return [
        ls.Descent(
            spec.partition(":")[0].strip(),
            **{k: v for k, v in shared.items() if suits(descent, k) or k in unwanted} | own,
        )
        for spec, (descent, own) in zip(specs, chosen, strict=True)
    ]
