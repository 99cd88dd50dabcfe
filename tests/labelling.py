"""Labelling a study from its network's ground truth."""


def label_from_truth(study, network, count, *, answers=None, groups="journalist,other", **options):
    """Draw `count` accounts and import `answers`, indexed by id. The default is the network's true groups."""
    answers = network.hidden["group"].set_axis(network.ids) if answers is None else answers
    sheet = study.draw_labels(count, groups=groups, **options).sheet
    study.import_labels(sheet.assign(group=sheet["id"].map(answers)))
