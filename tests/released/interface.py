"""Collects the public interface, in the form that interface.json records."""

import dataclasses
import inspect
import pkgutil
import typing

import msgspec
import pandas as pd
import typer.main

from adjustedwalk.cli.main import app
from adjustedwalk.crawler import Desk, Study, generate_network, simulate_walk, survey_table


def list_parameters(qualified_name):
    """Return the positional parameter names in order, and the set of accepted keywords."""
    function = pkgutil.resolve_name(qualified_name)
    positional, keywords = [], set()
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            for options in typing.get_args(parameter.annotation):
                keywords |= options.__required_keys__ | options.__optional_keys__
        elif parameter.name not in ("self", "cls") and parameter.kind is not parameter.VAR_POSITIONAL:
            keywords.add(parameter.name)
            if parameter.kind is not parameter.KEYWORD_ONLY:
                positional.append(parameter.name)
    return positional, keywords


def list_options(group=None, prefix=""):
    """Return every spelling of every option, by command."""
    options = {}
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            options |= list_options(command, f"{name} ")
        else:
            spellings = (text for each in command.params for text in (*each.opts, *each.secondary_opts))
            options[prefix + name] = sorted(text for text in spellings if text.startswith("-"))
    return options


def list_field_paths(value, prefix=""):
    """Return the dotted path of every field, mapping key and column in a result."""
    if isinstance(value, pd.DataFrame):
        return {f"{prefix}{column}" for column in value.columns}
    if isinstance(value, list | tuple):
        return {path for item in value for path in list_field_paths(item, prefix)}
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        names += [
            name for name, _ in inspect.getmembers(type(value), lambda each: isinstance(each, property))
        ]
        value = {name: getattr(value, name) for name in names if not name.startswith("_")}
    if not isinstance(value, typing.Mapping):
        return set()
    nested = (list_field_paths(item, f"{prefix}{key}.") for key, item in value.items())
    return {f"{prefix}{key}" for key in value}.union(*nested)


def collect_results(directory):
    """Run a small study through the library, and return each call's result by name."""
    network = generate_network(size=1500, seed=1)
    true_group = dict(zip(network.ids, network.hidden["group"], strict=True))
    results = {}
    with Study(directory / "study.db") as study:
        results["crawl"] = study.crawl(network, accounts=500)
        results["draw_labels"] = draw = study.draw_labels(150)
        results["import_labels"] = study.import_labels(
            draw.sheet.assign(group=draw.sheet["id"].map(true_group))
        )
        results["classify"] = study.classify()
        results["estimate"] = study.estimate()
        results["describe"] = study.describe("posts")
        results["plan"] = study.plan(0.02)
        results["survey"] = study.survey("log1p(posts) ~ client")
        results["status"] = study.status()
        results["tables"] = study.tables()
        study.draw_labels(5)
        results["desk_next"] = Desk(study).next("first", 1)
        results["forget"] = study.forget(draw.sheet["id"].iloc[0])
    people = network.profiles.assign(id=network.ids)
    people["answer"] = people["followers" if "followers" in people else "posts"].rank().iloc[::5]
    results["survey_table"] = survey_table(people, "answer ~ client")
    results["simulate_walk"] = simulate_walk(network, accounts=200, labels=60, runs=2, jobs=1)
    as_json = {f"{name}.json": each.to_dict() for name, each in results.items() if hasattr(each, "to_dict")}
    return results | {name: each for name, each in as_json.items() if name != "tables.json"}


def compute_golden_estimates(location):
    """Return the point estimates of the study at `location`, by a key that names each one."""
    with Study(location) as study:
        results = [study.estimate(), study.estimate(method="uncorrected"), study.describe()]
    return {
        f"{index}/{each.quantity}/{each.group}/{each.other}/{each.at}": each.value
        for index, result in enumerate(results)
        for each in result
    }
