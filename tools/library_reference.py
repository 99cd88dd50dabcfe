"""Renders the library reference from the signatures and docstrings of the public names."""

import pkgutil
import textwrap
from collections.abc import Iterator

import griffe

INTRODUCTION = """\
# Library reference

This page is generated from the docstrings by `make docs`. Every command has a library call. The names here
are public, as are the fields of their results and `adjustedwalk.__version__`. Calls block, and work inside
Jupyter's event loop. [The worked study](../examples/study.ipynb) shows them in use."""

PACKAGES = ("adjustedwalk.crawler", "adjustedwalk.estimation", "adjustedwalk.cli")
SUPPORTING_NAMES = {
    "Argument types": (
        "Table SourceLike SourceOptions ReadOptions sheet_import.Answers CodebookLike Method Profile "
        "MockConfig Edges Model Extent Imputation options.Family VarianceMethod AnyNetwork Coefficients Seed"
    ),
    "Result types": (
        "CrawlResult Progress Budget Status Settings DrawResult LabelImportResult LabelSummary Agreement "
        "AnnotationTask Difference RenameResult MergeConflict Classification ClassifierQuality Analysis "
        "Metadata CrawlTotals Exclusion PopulationCoverage LabellerErrorRate IndependenceTest TermEstimate "
        "Plan SurveyMetadata Parameter Comparison StudyTables WalkImportResult ErasureResult "
        "erasure.Outcome"
    ),
    "TOML description": "ApiConfig Endpoint Paging Auth ClosedRule FrameConfig",
    "adjustedwalk.estimation.survey.ergm_fills": "change_statistic_fill conditional_fill",
}
"""By section: public names that no package exports. An ambiguous name is prefixed with its module."""

INTERNAL_MEMBERS = {
    "Analysis": "variable labels scores request_count",
    "Desk": "variable rename_labeller",
    "Budget": "compute_spent_fraction",
    "Dyads": "rule nodes",
    "Estimate": "without_interval",
    "Estimates": "get_counterpart without_intervals sort_groups list_cutoffs",
    "LabelSummary": "is_round_due warnings outdated_draw",
    "Plot": "panels height legend width margins draw_panels draw_legend",
    "ReadOptions": "is_text_column",
    "Report": "facts findings sections check_plot_paths",
    "Source": "crawl_context retry_policy create_frame count_accounts",
    "StudyComparison": "group_by",
    "SurveyEstimates": "without_intervals",
    "TermEstimate": "without_interval",
}
"""By class: members that other packages of the project use, and that are not public."""

MAX_SIGNATURE_WIDTH = 100


def render_library_reference() -> str:
    """Return the page as Markdown.

    Raises:
        LookupError: A documented name does not have exactly one definition.
    """
    root = griffe.load("adjustedwalk", docstring_parser="google", allow_inspection=False)
    modules = root.modules_collection
    sections = {
        package: [modules[package][name].final_target for name in modules[package].exports]
        for package in PACKAGES
    }
    # The commands have private classes with the same names as the library's.
    definitions = [*_list_definitions(root["crawler"]), *_list_definitions(root["estimation"])]
    for title, names in SUPPORTING_NAMES.items():
        sections[title] = [_find_definition(name, definitions) for name in names.split()]

    blocks = [INTRODUCTION]
    blocks += [
        f"**{title}:** " + ", ".join(f"[`{each.name}`](#{each.name.lower()})" for each in members)
        for title, members in sections.items()
    ]
    for title, members in sections.items():
        blocks.append(f"## {title}")
        for member in members:
            blocks += [f"### `{member.name}`", *_render_definition(member)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _list_definitions(module: griffe.Module) -> Iterator[griffe.Object]:
    for member in module.members.values():
        if not member.is_alias:
            yield from _list_definitions(member) if member.is_module else [member]


def _find_definition(name: str, definitions: list[griffe.Object]) -> griffe.Object:
    matches = [each for each in definitions if each.path.endswith(f".{name}")]
    if len(matches) != 1:
        raise LookupError(f"{name} is defined in {[each.path for each in matches]}; expected one module.")
    return matches[0]


def _render_definition(definition: griffe.Object) -> Iterator[str]:
    if definition.is_type_alias:
        yield f"```py\ntype {definition.name} = {definition.value}\n```"
        yield from _render_docstring(definition)
    elif definition.is_function:
        yield _render_signature(definition, definition.name)
        yield from _render_docstring(definition)
    else:
        yield from _render_class(definition)


def _render_class(definition: griffe.Class) -> Iterator[str]:
    internal_names = INTERNAL_MEMBERS.get(definition.name, "").split()
    members = [
        member
        for name, member in definition.members.items()
        if not name.startswith("_") and name not in internal_names
    ]
    # A class that users construct documents the arguments.
    if _get_section(definition, "parameters"):
        yield _render_signature(definition["__init__"], definition.name)
    bases = [f"[`{base.name}`](#{base.name.lower()})" for base in definition.resolved_bases]
    if bases := [base for base in bases if not base.startswith("[`_")]:
        yield f"Extends {', '.join(bases)}."
    yield from _render_docstring(definition)

    descriptions = {each.name: each.description for each in _get_section(definition, "attributes")}
    yield "\n".join(
        _render_item(_format_field(member), descriptions.get(member.name) or _get_text(member))
        for member in members
        if member.is_attribute and (member.annotation or member.name in descriptions)
    )
    for member in members:
        if member.is_function:
            yield f"#### `{definition.name}.{member.name}`"
            yield from _render_definition(member)


def _format_field(field: griffe.Attribute) -> str:
    text = f"{field.name}: {_format_expression(field.annotation)}" if field.annotation else field.name
    is_literal_default = isinstance(field.value, str) and field.value != "None"
    return f"{text} = {field.value}" if is_literal_default else text


def _format_expression(expression: griffe.Expr | str) -> str:
    """Return the source of `expression` with constants inlined and `Annotated` metadata removed."""
    match expression:
        case griffe.ExprSubscript(left=griffe.ExprName(name="Annotated")):
            return str(expression.slice.elements[0])
        case griffe.ExprSubscript(left=left, slice=griffe.ExprSubscript() as inner):
            return f"{left}[{_format_expression(inner)}]"
        case griffe.ExprBinOp(left=left, operator=operator, right=right):
            return f"{_format_expression(left)} {operator} {_format_expression(right)}"
        case griffe.ExprTuple(elements=[element]):
            return f"({_format_expression(element)},)"
        case griffe.ExprName() | griffe.ExprAttribute() if expression.canonical_name.isupper():
            return repr(pkgutil.resolve_name(expression.canonical_path))
    return str(expression)


def _render_signature(function: griffe.Function, name: str) -> str:
    parameters = []
    for parameter in function.parameters:
        prefix = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
        if parameter.kind.value == "keyword-only" and not any(each[0] == "*" for each in parameters):
            parameters.append("*")
        if parameter.name not in ("self", "cls"):
            parameters.append(f"{prefix}{parameter.name}: {parameter.annotation}")
            if not prefix and parameter.default is not None:
                parameters[-1] += f" = {_format_expression(parameter.default)}"
    head = f"async {name}" if "async" in function.labels else name
    tail = "" if function.name == "__init__" else f" -> {function.returns}"
    signature = f"{head}({', '.join(parameters)}){tail}"
    if len(signature) > MAX_SIGNATURE_WIDTH:
        signature = f"{head}(\n{''.join(f'    {each},\n' for each in parameters)}){tail}"
    return f"```py\n{signature}\n```"


def _render_docstring(definition: griffe.Object) -> Iterator[str]:
    for section in _parse_docstring(definition):
        kind = section.kind.value
        if kind == "text":
            yield section.value
        elif kind == "parameters":
            yield "\n".join(_render_item(each.name, each.description) for each in section.value)
        elif kind in ("returns", "yields"):
            yield f"**{kind.title()}:** {section.value[0].description}"
        elif kind == "raises":
            yield from (f"**Raises** `{each.annotation}`: {each.description}" for each in section.value)
        elif kind != "attributes":
            raise ValueError(f"The docstring of {definition.path} has an unsupported section: {kind}.")


def _render_item(name: str, description: str) -> str:
    return f"- `{name}`: {textwrap.indent(description, '  ').strip()}" if description else f"- `{name}`"


def _parse_docstring(definition: griffe.Object) -> list[griffe.DocstringSection]:
    if not definition.docstring:
        return []
    return definition.docstring.parse(warnings=False, returns_multiple_items=False, returns_named_value=False)


def _get_section(definition: griffe.Object, kind: str) -> list[griffe.DocstringNamedElement]:
    return next((each.value for each in _parse_docstring(definition) if each.kind.value == kind), [])


def _get_text(definition: griffe.Object) -> str:
    return definition.docstring.value if definition.docstring else ""
