# Writes records.rds, with zstd compression (R 4.5 or later): Rscript records.R
edit_fields <- function(time, ...) {
  fields <- modifyList(unclass(time), list(...))
  structure(fields, class = class(time))
}
from_utc <- function(text, zone) as.POSIXlt(as.POSIXct(text, "UTC"), zone)
paris <- "Europe/Paris"
noon <- as.POSIXlt("2023-01-31 12:00:00", "UTC")
repeated <- as.POSIXlt("2023-10-29 02:30:00", paris)
winter <- from_utc("2023-01-15 11:00:00", paris)
times <- list(
  days = edit_fields(noon, mday = c(32L, 0L, -400L, NA)),
  months = edit_fields(noon, mon = c(1L, 12L, -1L, 25L)),
  clock = edit_fields(noon, hour = c(24L, -1L), min = 75L, sec = c(60.25, -0.5)),
  distant = as.POSIXlt(c("1500-03-01", "2500-03-01"), "UTC"),
  missing = as.POSIXlt(c(NA, "2023-07-01"), paris),
  repeated_hour = from_utc(c("2023-10-29 00:30", "2023-10-29 01:30"), paris),
  negative_saving = from_utc(
    c("2023-10-29 00:30", "2023-10-29 01:30", "2023-07-01 12:00"), "Europe/Dublin"
  ),
  negative_saving_text = as.POSIXlt(c("2023-01-01 12:00", "2023-07-01 12:00"), "Europe/Dublin"),
  new_standard_offset = from_utc(c("2014-10-25 21:30", "2014-10-25 22:30"), "Europe/Moscow"),
  edited_flag = edit_fields(repeated, isdst = 0:1),
  stale_flag = edit_fields(winter, mon = 6L),
  unknown_flag = edit_fields(winter, mon = 6L, isdst = -1L),
  skipped_hour = edit_fields(from_utc("2023-03-26 00:30", paris), hour = 2L),
  parsed_offset = strptime("2023-07-01 12:00 +0100", "%Y-%m-%d %H:%M %z", paris),
  parsed_offset_utc = strptime("2023-07-01 12:00 -0500", "%Y-%m-%d %H:%M %z", "UTC")
)

nested <- data.frame(site.depth = c(7, 8), row.names = c("01", "02"))
nested$site <- data.frame(depth = c(1.5, 2.5), soil = factor(c("clay", "sand")))
nested$site$position <- data.frame(north = 3:4)
nested$site$NIR <- matrix(1:6, 2, dimnames = list(NULL, c(900, 910, 920)))
nested$empty <- data.frame(row.names = 1:2)

label_rows <- function(row_names) {
  data <- matrix(1:6, 2, dimnames = list(row_names, NULL))
  list(
    frame = data.frame(y = 1:2, row.names = row_names),
    matrix = data,
    fdata = structure(list(data = data, argvals = 1:3), class = "fdata"),
    fds = structure(list(x = 1:3, y = t(data)), class = "fds")
  )
}
row_names <- list(c("1", "2"), c("01", "02"), c("1.0", "2.0"), c("1e0", "+2"), c("0", "1"))

saveRDS(
  list(
    times = times,
    seconds = lapply(times, function(time) as.numeric(as.POSIXct(time))),
    local_time = edit_fields(as.POSIXlt("2023-01-31 12:00:00"), mday = 32L),
    nested = nested,
    labeled = setNames(lapply(row_names, label_rows), sapply(row_names, paste, collapse = " "))
  ),
  "records.rds",
  compress = "zstd"
)
