# Writes the two tables beside this file: `Rscript make.R`, with survival 3.5.
library(survival)
set.seed(1)
n <- 400
age <- round(rnorm(n), 2)
G <- sapply(runif(40, 0.08, 0.5), function(f) rbinom(n, 2, plogis(qlogis(f) + 0.2 * age)))
onset <- 10 * sqrt(rexp(n) / exp(0.5 * age + G[, 1:4] %*% c(0.8, -0.5, 0.35, 0.25)))
followed <- runif(n, 3, 20)
samples <- data.frame(age, onset = round(onset, 4), always = 1, years = ceiling(pmin(onset, followed)))
samples <- transform(samples, seen = 1 * (onset < followed), early = 1 * (onset < followed & onset < 3))
samples$entry <- floor(runif(n) * pmin(samples$years, 6))
samples$calls <- apply(G, 1, paste, collapse = "")

outcomes <- with(samples, list(
  uncensored = Surv(onset, always), tied = Surv(years, seen), delayed = Surv(entry, years, seen), few = Surv(years, early)
))
expected <- do.call(rbind, lapply(names(outcomes), function(case) {
  fits <- t(apply(G, 2, function(x) summary(coxph(outcomes[[case]] ~ x + age))$coefficients[1, c(1, 3)]))
  data.frame(case, beta = round(fits[, 1], 5), error = round(fits[, 2], 5))
}))
save <- function(table, name) write.table(table, name, sep = "\t", quote = FALSE, row.names = FALSE)
save(samples, "samples.tsv")
save(expected, "expected.tsv")
