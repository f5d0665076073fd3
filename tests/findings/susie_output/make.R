# Writes the three files beside this one: `Rscript make.R`, with susieR 0.12.35.
library(susieR)
set.seed(3)
n <- 400
m <- 60
# Haplotypes copy their last allele, so LD falls with distance.
haplotypes <- function() {
  H <- matrix(rbinom(n * m, 1, 0.4), n)
  for (j in 2:m) H[, j] <- ifelse(runif(n) < 0.93, H[, j - 1], H[, j])
  H
}
X <- haplotypes() + haplotypes()
y <- round(drop(X[, c(10, 24, 50)] %*% c(0.6, -0.55, 0.5)) + rnorm(n), 3)
fit <- susie(X + 0, y, refine = TRUE)
set <- rep(0, m)
for (k in seq_along(fit$sets$cs)) set[fit$sets$cs[[k]]] <- k
writeLines(apply(X, 2, paste, collapse = ""), "counts.txt")
writeLines(format(y, trim = TRUE), "trait.txt")
write.table(data.frame(pip = round(fit$pip, 5), set), "expected.tsv", sep = "\t", row.names = FALSE, quote = FALSE)
