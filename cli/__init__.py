"""Argument parsing and presentation: the commands, the labelling page, the plots and the report."""

lazy from adjustedwalk.estimation.version import __version__ as __version__

lazy from .labelling_ui.server import labelling_page
lazy from .plots.intervals import estimates_plot
lazy from .plots.plot import Plot
lazy from .plots.regression import comparison_plot, regression_plot
lazy from .plots.simulation import simulation_figures
lazy from .report.document import Report
lazy from .report.regression import regression_report
lazy from .report.study import study_report
lazy from .report.survey import survey_report

__all__ = [
    "Plot",
    "Report",
    "comparison_plot",
    "estimates_plot",
    "labelling_page",
    "regression_plot",
    "regression_report",
    "simulation_figures",
    "study_report",
    "survey_report",
]
