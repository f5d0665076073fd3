"""HTML pages from the templates. Everything put into one is escaped."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from gwas_mcei.files.atomic import staged
from gwas_mcei.plots.associations import level
from gwas_mcei.results.files import format_p
from gwas_mcei.version import __version__


def number(value: Any, spec: str = ",") -> str:
    """Format a number, or give a dash if it is missing."""
    return "\N{EN DASH}" if isinstance(value, jinja2.Undefined) or pd.isna(value) else format(value, spec)


def gene(nearest: tuple[str | None, int | None]) -> str:
    """Name a variant's nearest gene, with its distance unless the variant lies within it."""
    name, distance = nearest
    if not distance:
        return name or "\N{EN DASH}"
    return f"{name} ({distance} bp)" if distance < 1000 else f"{name} ({distance / 1000:,.1f} kb)"


def plural(count: int, noun: str) -> str:
    """Return a noun in the form that follows this count."""
    return noun if count == 1 else f"{noun}s"


def write_page(template: str, path: Path, **values: Any) -> None:
    """Fill a template and write it, whole or not at all."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gwas_mcei.pages"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        number=number,
        level=level,
        gene=gene,
        plural=plural,
        position=lambda value: number(value if value > 0 else None),
        p_value=format_p,
    )
    with staged(path) as draft:
        draft.write_text(environment.get_template(template).render(version=__version__, **values), encoding="utf-8")
