# Writes objects.rda. Run it in this directory with Rscript; it requires the fda package.
library(fda)
m <- matrix(c(1, 2, 3, 4, NA, 6), 2, byrow = TRUE, dimnames = list(c("a", "b"), c(850, 852, 854)))
fdata <- function(data, argvals) structure(list(data = data, argvals = argvals), class = "fdata")

mixed <- data.frame(
  count = c(1L, NA), flag = c(TRUE, NA), note = c("Bj\u00f6rk", NA), value = c(NA, 2.5),
  dose = factor(c("high", NA), c("low", "high"), ordered = TRUE),
  day = as.Date(c("2024-02-29", NA)), at = as.POSIXct(c("2024-01-01 12:00", NA), "Europe/Paris"),
  scaled = I(scale(c(1, 3))), NIR = I(m), row.names = c("a", "b")
)
subset <- data.frame(y = c(5, 6, 7))[c(3, 1), , drop = FALSE]
several <- list(fdata(m, c(3, 2, 1)), fdata(unname(m), 1:3))
twice <- list(a = 1, a = 2, 3)
cube <- array(1:12, c(2, 3, 2))
named <- c(a = 1.5, b = 2)
helper <- function(x) x
surface <- fdata(cube, list(1:3, 1:2))

bases <- list(
  bspline = create.bspline.basis(c(1, 4), norder = 3, breaks = c(1, 1.5, 3, 4)),
  dropped = create.bspline.basis(c(1, 4), 6, dropind = 1),
  fourier = create.fourier.basis(c(1, 4), 5, period = 7),
  monomial = create.monomial.basis(c(1, 4), 3),
  constant = create.constant.basis(c(1, 4))
)
fds <- lapply(bases, function(b) fd(matrix(sin(1:(2 * (b$nbasis - length(b$dropind)))), ncol = 2), b))
fds$channels <- fd(array(sin(1:30), c(5, 2, 3)), bases$bspline)
evaluated <- lapply(fds, function(f) unname(eval.fd(c(1, 1.7, 3.2, 4), f)))

save(m, mixed, subset, several, twice, cube, named, helper, surface, fds, evaluated,
     file = "objects.rda", compress = "xz")
