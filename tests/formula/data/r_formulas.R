# Writes R's results for formula expressions, for test_formulas_against_r.py.
# Run it in this directory: Rscript r_formulas.R (the files were made with R 4.2.2).
invisible(Sys.setlocale("LC_COLLATE", "C"))
library(splines)
set.seed(1)

rows <- data.frame(
  i = c(3L, 9L, 14L, 25L, 31L, 2L, 4L, 6L, -7L, 0L, 1000L, 10L),
  j = rep(1:3, 4),
  a = c(0.15, 2.5, -1.25, 7, 0.5, 3.75, -4, 10, 0.35, 1.5, 20, 0),
  m = c(1, NA, 3, -2, 0, NA, 8, 2.5, 10, 4, -1, 6),
  p = c(TRUE, FALSE, FALSE, TRUE, TRUE, FALSE, TRUE, FALSE, FALSE, FALSE, TRUE, TRUE),
  s = c("10", "2", "2.5", "10", "1", "3", "2", "10", "1", "3", "3", "2"),
  g = c("u", "w", "v", "v", "u", "w", "w", "u", "u", "v", "u", "w"),
  f = factor(c(10, 20, 50, 10, 20, 50, 10, 20, 50, 50, 10, 10), c(50, 5, 10, 20)),
  o = ordered(c("lo", "hi", "mid")[c(1, 2, 3, 3, 2, 1, 1, 1, 2, 3, 2, 3)], c("lo", "mid", "hi"))
)
write.csv(rows, "r_rows.csv", row.names = FALSE)

sample_one <- function(...) list(...)[[sample(...length(), 1)]]
# Parentheses are added at random, so that operator precedence is exercised.
maybe_parenthesize <- function(text) if (runif(1) < 0.25) paste0("(", text, ")") else text

sample_vector <- function() sample_one(
  "c(1, 2, 3)", "1:3", "4:2", "-1:3", "c(4:2, 9)", "(2 * c(1, 2, 3))", "(1:3 * 2)", "(2 * 1:3)",
  "(c(1, 2) + c(2, 8))", "(-c(1, 7))", "(2^(0:3))", "2^1:4", "(0:4 / 2)", "0.5:3", "(1:9 %% 4)",
  "seq(0, 30, by=3)", "seq(10, 1)", "seq(0, 10, length.out=5)", "c('10', '2')", "c(10, '3')",
  "c(TRUE, 3)", "c(NA, 3)", "c(NULL, 2)", "10", "(3 - 1):4", "2:(1 + 2)"
)

sample_number <- function(depth) {
  if (depth == 0) return(sample_one("i", "i", "j", "j", "a", "a", "m", "p", "2", "3L", "10", "0.5", "TRUE"))
  u <- function() sample_number(sample(depth, 1) - 1)
  maybe_parenthesize(switch(sample(c(1:9, 8, 8, 9, 9), 1),
    paste0("-", u()),
    sprintf("%s(%s)", sample_one("abs", "sign", "floor", "ceiling", "sqrt", "log", "round", "as.integer"), u()),
    sprintf("%s(%s, %s)", sample_one("pmin", "pmax"), u(), u()),
    sprintf("ifelse(%s, %s, %s)", paste(sample_condition(depth - 1), "& j > 0"), u(), sample_one(u(), "NA")),
    sprintf("%s(%s, na.rm=TRUE)", sample_one("mean", "median", "sd", "min", "max", "sum"), u()),
    sprintf("as.numeric(%s)", sample_one(sample_condition(depth - 1), "f", "o", "s", "factor(j * 5)")),
    paste0(u(), "^", sample_one("2", "-1", "j", "0.5")),
    paste(u(), sample_one("%%", "%/%"), sample_one("2", "3", "10", "j", "-4", "0.5")),
    paste(u(), sample_one("+", "-", "*", "*", "/"), u())
  ))
}

sample_condition <- function(depth) {
  u <- function() sample_number(sample(0:depth, 1))
  v <- function() sample_condition(max(depth - 1, 0))
  maybe_parenthesize(switch(sample(if (depth > 0) c(1:6, 6) else 1:4, 1),
    paste(u(), sample_one("<", "<=", ">", ">=", "==", "!="), u()),
    paste(u(), "%in%", sample_vector()),
    paste(sample_one("f", "s", "j"), sample_one("==", "!="), sample_one("10", "'10'", "2", "'2'", "2.5", "i", "s")),
    sample_one(paste(sample_one("f", "s"), "%in%", sample_vector()), "p", "m > 2", "o > 'lo'", "log(i - 5) > 1", "g < 'w'"),
    paste0("!", v()),
    paste(v(), sample_one("&", "|"), v())
  ))
}

# Returns the text of every combination of one choice per argument.
combine_choices <- function(...) do.call(paste0, expand.grid(..., stringsAsFactors = FALSE))

expressions <- unique(c(
  replicate(250, sample_number(3)), replicate(200, sample_condition(2)),
  combine_choices(c("log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tan", "tanh", "sign",
           "floor", "ceiling", "log", "round", "as.numeric", "as.integer"), "(", c("a", "p", "s", "f"), ")"),
  combine_choices("floor(log(i, ", c("10", "base=2", "j + 1"), "))"), combine_choices("round(", c("a", "i", "a / 7"), c(", 1)", ", digits=-1)")),
  combine_choices(c("p", "m > 2", "m"), c(" & ", " | "), c("NA", "TRUE", "FALSE", "i")),
  combine_choices("i ", c("%%", "%/%", "/", "^"), c(" 0", " -2", " (j - 1)")),
  combine_choices(c("f", "o", "s", "g", "p"), c(" == ", " > ", " + "), c("10", "'10'", "'mid'", "'TRUE'", "f", "o")),
  combine_choices("ifelse(", c("p", "m > 2", "j - 1", "TRUE"), ", ", c("a", "g", "f", "p", "NA"), ", ", c("0", "'z'", "FALSE"), ")"),
  combine_choices(c("pmin", "pmax"), "(m, ", c("2", "a, j", "2, na.rm=TRUE"), ")"),
  combine_choices("a - ", c("mean", "median", "sd", "min", "max", "sum"), "(", c("i", "p", "m, na.rm=TRUE", "f", "i, 0.2"), ")"),
  combine_choices("a > quantile(i, ", c("0.3", "probs=0.75", "0.5, na.rm=TRUE", "0.3, type=1"), ")"),
  combine_choices("scale(", c("a", "m"), c("", ", center=2", ", FALSE", ", center=median(i)"), c("", ", scale=FALSE", ", scale=4"), ")"),
  combine_choices("cut(", c("i", "m"), ", c(10, 0, 3, 1000)", c("", ", labels=FALSE", ", c('x', 'y', 'z')"),
         c("", ", right=FALSE"), c("", ", include.lowest=TRUE"), ")"),
  combine_choices("cut(a, ", c("3", "quantile(a)", "c(-Inf, 1/3, 1234.5, Inf)", "seq(-5, 25, 7.5)", "0:3 * 4",
                      "c(0, 0.15001, 0.15002, 9)", "c(0, 1, 9), NULL, TRUE", "c(0, 1, 1)", "c(0, 1, 30), 2:1"), ")"),
  combine_choices(c("", "as.integer("), c("factor(j * 5)", "factor(f)", "as.factor(g)", "factor(m)", "factor(p)",
    "factor(j, levels=3:1)", "factor(j, c('2', '1', '3'))", "factor(f, c(20, 10, 50))", "factor(j, 1:2)",
    "factor(g, c('w', 'u', 'v'), c(7, 8, 9))", "factor(j, labels=c('x', 'y', 'z'))", "relevel(f, 3)",
    "relevel(f, ref='20')", "relevel(factor(j), ref=2)", "relevel(factor(j), '3')", "relevel(f, 10)",
    "cut(a, c(0, 2, 30), c(50, 10))"), c("", ")")),
  "as.integer(as.factor(f))", "factor(j) == 2", "factor(j) == '2'", "factor(a > 1) == 'TRUE'",
  "10 * i %/% 10", "i * j %in% c(1, 2)", "(i * j) %in% 2:4", "(10 * i) %/% 4 * 2", "i %/% 2 %% 3",
  "-i %% 4", "-2^2 + i", "2^3^2 + i", "(-8)^(1/3) + i", "1/0 > i", "i**2", "1e3L + 0x10 + i", "a<-1",
  "i * c(1, 2)", "i + 1:12", "i == c(3, 9)", "i %in% (1:4 * c(1, 2))", "p && TRUE", "p || p", "i + NULL",
  "c(10, 20, 30)[j]", "i - i[1]", "i - quantile(i)[2]", "i %in% j:3", "i %in% seq(1, 9, by=-1)",
  "i %in% seq(9, 1, -2)", "i %in% seq(from=2, to=10, length.out=2.5)", "i %in% seq(5)",
  "a %in% seq(0, 0.35, 0.05)", "i %in% seq(2, by=2, length.out=3)", "i %in% 1:max(j)", "j %in% c(f)",
  "i * 100 == '100000'", "i * 100 == '1e+05'", "a == '0.15'", "T + F + pi * a", "p + p", "-p", "!i", "2 * !p"
))
expressions <- expressions[vapply(expressions, function(text) {
  tryCatch(length(all.vars(str2lang(text))) > 0 && any(all.vars(str2lang(text)) %in% names(rows)),
           error = function(e) FALSE)
}, TRUE)]

format_values <- function(values) {
  paste(if (is.numeric(values)) sprintf("%.12g", values) else as.character(values), collapse = ";")
}

# A result is "doubtful" if R raises an error, or any warning other than "NaNs produced".
evaluate_expression <- function(text) {
  doubtful <- FALSE
  value <- tryCatch(
    withCallingHandlers(eval(str2lang(text), rows), warning = function(w) {
      doubtful <<- doubtful || !grepl("NaNs produced", conditionMessage(w))
      invokeRestart("muffleWarning")
    }),
    error = function(e) NULL
  )
  failed <- length(value) != nrow(rows) || inherits(try(format_values(value), silent = TRUE), "try-error")
  kind <- if (failed) "error" else if (is.factor(value)) "factor" else mode(value)
  data.frame(expression = text, kind, doubtful = doubtful || kind == "error",
             levels = format_values(levels(value)), values = if (kind == "error") "" else format_values(value))
}
write.csv(do.call(rbind, lapply(expressions, evaluate_expression)), "r_expressions.csv", row.names = FALSE)

linear_parts <- c(
  "f", "g + p", "factor(j)", "as.factor(f)", "relevel(f, ref=3)", "relevel(f, '20')", "relevel(factor(j), 2)",
  "relevel(factor(g), ref='v')", "factor(j, levels=c(3, 9, 1, 2))", "factor(j, 3:1, c('x', 'y', 'z'))",
  "I(factor(j) == 2)", "as.integer(f)", "as.integer(factor(g))", "cut(i, c(-Inf, 3, 10, Inf))",
  "cut(i, c(-Inf, 3, 10, Inf), labels=FALSE)", "cut(i, c(0, 5, 40))", "scale(a)", "scale(a) + m",
  "scale(a, center=2)", "scale(a, FALSE)", "scale(a, median(a), 2 * sd(a))", "scale(log(i + 8))",
  "poly(a, 3)", "poly(a, degree=2, raw=TRUE)", "bs(a, df=4)", "bs(a, 4, degree=2)",
  "bs(a, knots=quantile(a, c(0.3, 0.6)))", "a * g", "a:g", "g/a", "a %in% g", "g + (a %in% g)",
  "(a + i + j)^2", "(a + i + j)^2 - a:j", "a * i - i:a", "a + -i + j", "a + i - (i + j)", "(a + i):j",
  "j + (a > 1)", "(a > 1 & p) * j", "j + (!p)", "I(10 * i %/% 10)", "I(i > 5 & log(i - 5) > 1)",
  "ifelse(a > 1, a, NA)", "ifelse(a > 1, 'x', 'y')"
)
build_model_matrix <- function(text) {
  frame <- suppressWarnings(model.frame(as.formula(paste("~", text)), rows, drop.unused.levels = TRUE))
  z <- model.matrix(attr(frame, "terms"), frame)[, -1, drop = FALSE]
  data.frame(terms = text, rows = format_values(as.integer(rownames(z))), values = format_values(z))
}
write.csv(do.call(rbind, lapply(linear_parts, build_model_matrix)), "r_linear_terms.csv", row.names = FALSE)
