"""The page's background jobs. They run in the worker process, so estimates never reach the page."""

from adjustedwalk.estimation.errors import NotEnoughDataError
lazy from adjustedwalk.crawler import Study
lazy from adjustedwalk.crawler.labelling.records import RoundPlan
lazy from adjustedwalk.crawler.labelling.summary import DEFAULT_DRAW_COUNT, summarize_labels
lazy from adjustedwalk.crawler.labelling.variables import load_variable
lazy from adjustedwalk.crawler.services.analysis import Analysis
lazy from adjustedwalk.crawler.services.label_rounds import compute_share_margin, draw_planned_round


def compute_margin(location: str, variable: str) -> float | None:
    """Return the largest half-width of the intervals of the group shares, or None if there is none."""
    try:
        with Study(location) as study:
            return compute_share_margin(Analysis(study.store, variable, store_scores=False))
    except NotEnoughDataError:
        return None


def draw_next_round(location: str, variable: str, plan: RoundPlan) -> int:
    with Study(location) as study:
        return draw_planned_round(study.store, variable, plan)


def repeat_outdated_draw(location: str, variable: str) -> None:
    """Draw from the current crawl with the settings of the outdated draw, unless someone already has."""
    with Study(location) as study:
        if draw := summarize_labels(study.store, load_variable(study.store, variable)).outdated_draw:
            study.draw_labels(
                DEFAULT_DRAW_COUNT,
                variable=variable,
                where=draw.where,
                favour=draw.favour,
                target=draw.target,
                seed=draw.seed,
            )
