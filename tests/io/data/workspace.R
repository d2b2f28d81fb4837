# Writes the workspace*.rda files and old_text.rda. Run it in this directory with Rscript.
set.seed(1)
options(keep.source = FALSE)

# ALTREP vectors in `compact`, and their expanded copies in `plain`.
numbers <- c(0, -0, 1e5, 123456, 1e-4, 1.5e-4, 0.1 + 0.2, 1 / 3, -2.5e-10, 1e15, 1e100, 99999.5,
             NA, NA_real_ + 1, NaN, Inf, -Inf, signif(rnorm(60), 1:15) * 10^(-10:9))
make_compact <- function() {
  forms <- list(
    down = 10:1, through_zero = 2:-3, doubles = as.numeric(5:1), large = 3000000003:3e9,
    whole_text = as.character(c(1L, NA, 100000L)), sequence_text = as.character(3:1),
    real_text = as.character(numbers), sorted = sort(c(2.5, 1, 3)), sorted_whole = sort(c(3L, 1L)),
    wrapped_text = .Internal(wrap_meta(c("a", NA), 0L, 0L)),
    wrapped_flags = .Internal(wrap_meta(c(TRUE, NA), 0L, 0L)),
    wrapped_sequence = .Internal(wrap_meta(4:1, 0L, 0L))
  )
  old <- options(scipen = 5)
  on.exit(options(old))
  c(forms, list(wide_text = as.character(numbers)))
}
compact <- make_compact()
plain <- unserialize(serialize(make_compact(), NULL, version = 2))

# Non-data objects. Objects saved later use back-references to symbols first serialized in these.
closure <- compiler::cmpfun(function(x, ...) {
  inner <- function(a = 2) for (i in 1:3) if (a > i) x <- x + sum(a, i) else stop("no")
  switch(class(x), numeric = inner(), y ~ x)
})
with_source <- compiler::cmpfun(eval(parse(text = "function(x) { x; function() x }", keep.source = TRUE)))
attr(attr(with_source, "srcref"), "srcfile")$wd <- "."
lazy <- (function(a, ...) environment())(1 + 2, 3)
layer <- structure(new.env(parent = .BaseNamespaceEnv), class = "proto")
layer$self <- layer
layer$attached <- as.environment("package:stats")
layer$draw <- stats::sd
setClass("Sample", representation(id = "numeric"))
code <- list(
  closure, with_source, lazy, layer, new("Sample", id = 1), new("externalptr"), sum, `if`, y ~ x,
  quote(a), expression(a + 1), baseenv(), emptyenv(), globalenv(),
  reformulate(paste0("x", 1:1200), "y")
)
fit <- lm(y ~ x, data.frame(x = 1:4, y = c(3, 5, 7, 9)))
nested <- Reduce(function(inner, i) list(inner), 1:1200, list())
misfit <- structure(1:2, class = "difftime")
bytes <- as.raw(c(0, 10, 255))

values <- matrix(1:6 + 0.5, 3, dimnames = list(NULL, c(1990, 1991)))
sliced <- lapply(list("fds", c("fts", "fds"), c("sfts", "fts", "fds")), function(kind)
  structure(list(x = 3:1, y = ts(values), xname = "Month", yname = "Heat"), class = kind))
ranged <- structure(list(data = t(values), argvals = 1:3, rangeval = c(0, 5)), class = "fdata")

frame <- data.frame(year = 2020:2018, region = addNA(factor(c("NA", NA, "EU"))),
                    note = c(iconv("\u00e9t\u00e9", "UTF-8", "latin1"), NA, "\u03bb"))
frame$clock <- as.POSIXlt(c("2024-07-01 12:30:15", NA, "1960-01-01 00:00:00"), "Europe/Paris")
frame$wait <- as.difftime(c(1.5, NA, 2), units = "hours")
frame$z <- c(1i, NA, 2)
frame$tables <- rep(list(data.frame(a = 1:2)), 3)
one_row <- frame[1, c("year", "tables")]

saved <- c("code", "fit", "nested", "misfit", "bytes", "compact", "plain", "sliced", "ranged",
           "frame", "one_row")
save(list = saved, file = "workspace.rda", compress = "xz")
save(list = saved, file = "workspace_ascii.rda", ascii = TRUE, compress = "xz")

# Serialization version 2 records no encoding, as in files from R before 3.5 on Windows.
towns <- matrix(1:2, 1, dimnames = list(NULL, c("K\xf6ln", "Bonn")))
many <- paste0("n", 1:1200)
for (name in many) assign(name, 1)
save(list = c("towns", many), file = "old_text.rda", version = 2, compress = "xz")
