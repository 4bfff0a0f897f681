"""Self-contained HTML pages that explain a fit or a plan."""

from eigenfit._report.plan import plan_page
from eigenfit._report.write import fit_page

__all__ = ["fit_page", "plan_page"]
