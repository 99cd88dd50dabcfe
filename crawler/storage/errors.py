"""Constructors of the errors that both backends raise."""

from ..errors import StoreError


def make_damage_error(location: str, detail: str) -> StoreError:
    message = f"{location} is damaged: {detail}. Restore it from a backup."
    return StoreError(message, code="study_damaged", parameter="location", value=location)


def make_not_found_error(location: str) -> StoreError:
    message = f"There is no study at {location}. Check the name, or create one with `Study.crawl()`."
    return StoreError(message, code="study_not_found", parameter="location", value=location)


def make_exists_error(location: str) -> StoreError:
    message = f"There is already a study at {location}. Choose another name."
    return StoreError(message, code="study_exists", parameter="location", value=location)


def make_locked_error(location: str) -> StoreError:
    message = f"Another process is crawling or changing {location}. Stop it, or wait until it ends."
    return StoreError(message, code="study_locked", parameter="location", value=location)
