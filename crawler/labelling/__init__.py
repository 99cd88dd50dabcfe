"""Label variables, draws and answers, from a sheet, the labelling page or a notebook."""
