# Prints the CPU seconds of reading and of estimation, then each estimate and its standard error.
suppressMessages(library(survey))
cpu_time <- function() sum(proc.time()[1:2])
start_time <- cpu_time()
sample <- read.csv(commandArgs(TRUE)[1], colClasses = "numeric")
read_time <- cpu_time()
design <- svydesign(id = ~cluster, strata = ~stratum, weights = ~w, fpc = ~count, data = sample)
results <- list(
  svytotal(~y, design), svymean(~y, design),
  svyby(~y, ~region, design, svytotal), svyby(~y, ~region, design, svymean)
)
figures <- lapply(results, function(result) rbind(coef(result), unlist(SE(result))))
cat(sprintf("%.15g", c(read_time - start_time, cpu_time() - read_time, unlist(figures))))
