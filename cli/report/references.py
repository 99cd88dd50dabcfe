"""The works that the methods cite."""

from collections.abc import Sequence

from adjustedwalk.estimation.version import __version__

from .document import Block, Paragraph, ReferenceList, Section, SettingsList

_WORKS = {
    "Baraff et al., 2016": (
        "Baraff, A. J., McCormick, T. H. and Raftery, A. E. (2016). Estimating uncertainty in "
        "respondent-driven sampling using a tree bootstrap method. PNAS, 113(51), 14668–14673."
    ),
    "Battese et al., 1988": (
        "Battese, G. E., Harter, R. M. and Fuller, W. A. (1988). An error-components model for prediction of "
        "county crop areas using survey and satellite data. Journal of the American Statistical Association, "
        "83(401), 28–36."
    ),
    "Berry et al., 2018": (
        "Berry, G., Sirianni, A., High, N., Kellum, A., Weber, I. and Macy, M. (2018). Estimating group "
        "properties in online social networks with a classifier. In Social Informatics (SocInfo 2018). "
        "Springer. doi:10.1007/978-3-030-01129-1_5"
    ),
    "Coleman, 1958": (
        "Coleman, J. S. (1958). Relational analysis: the study of social organizations with survey "
        "methods. Human Organization, 17(4), 28–36. doi:10.17730/humo.17.4.q5604m676260q8n7"
    ),
    "Gile, 2011": (
        "Gile, K. J. (2011). Improved inference for respondent-driven sampling data with application to HIV "
        "prevalence estimation. Journal of the American Statistical Association, 106(493), 135–146."
    ),
    "Katzir et al., 2011": (
        "Katzir, L., Liberty, E. and Somekh, O. (2011). Estimating sizes of social networks via biased "
        "sampling. In Proceedings of the 20th International Conference on World Wide Web, 597–606."
    ),
    "Lavallée, 2007": "Lavallée, P. (2007). Indirect Sampling. New York: Springer.",
    "Lee et al., 2012": (
        "Lee, C.-H., Xu, X. and Eun, D. Y. (2012). Beyond random walk and Metropolis-Hastings samplers: "
        "why you should not backtrack for unbiased graph sampling. In SIGMETRICS 2012. "
        "doi:10.1145/2318857.2254795"
    ),
    "Prasad and Rao, 1990": (
        "Prasad, N. G. N. and Rao, J. N. K. (1990). The estimation of the mean squared error of small-area "
        "estimators. Journal of the American Statistical Association, 85(409), 163–171."
    ),
    "Salganik and Heckathorn, 2004": (
        "Salganik, M. J. and Heckathorn, D. D. (2004). Sampling and estimation in hidden populations using "
        "respondent-driven sampling. Sociological Methodology, 34, 193–239."
    ),
    "Särndal et al., 1992": (
        "Särndal, C.-E., Swensson, B. and Wretman, J. (1992). Model Assisted Survey Sampling. New York: "
        "Springer."
    ),
    "Suesse and Chambers, 2018": (
        "Suesse, T. and Chambers, R. (2018). Using social network information for survey estimation. "
        "Journal of Official Statistics, 34(1), 181–209. doi:10.1515/JOS-2018-0009"
    ),
    "Volz and Heckathorn, 2008": (
        "Volz, E. and Heckathorn, D. D. (2008). Probability based estimation theory for respondent driven "
        "sampling. Journal of Official Statistics, 24(1), 79–97."
    ),
    "Wolter, 2007": "Wolter, K. M. (2007). Introduction to Variance Estimation (2nd ed.). Springer.",
    "You and Rao, 2002": (
        "You, Y. and Rao, J. N. K. (2002). A pseudo-empirical best linear unbiased prediction approach to "
        "small area estimation using survey weights. Canadian Journal of Statistics, 30(3), 431–439."
    ),
}


def build_methods_section(paragraphs: Sequence[str], settings: Sequence[tuple[str, str]]) -> Section:
    """Return a section with the paragraphs, the settings, and the works that the paragraphs cite."""
    cited = [work for citation, work in _WORKS.items() if any(citation in text for text in paragraphs)]
    blocks: list[Block] = [
        *map(Paragraph, paragraphs),
        SettingsList([*settings, ("Software", f"adjustedwalk {__version__}")]),
    ]
    return Section("Methods", [*blocks, *([ReferenceList(cited)] if cited else [])])
