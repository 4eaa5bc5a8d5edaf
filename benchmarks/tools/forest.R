# Times one ranger or randomForest fit the way that timing.py does. Run by r.py.

pairs <- do.call(rbind, strsplit(commandArgs(trailingOnly = TRUE), "="))
opt <- type.convert(setNames(as.list(pairs[, 2]), pairs[, 1]), as.is = TRUE)
regression <- opt$regression == 1
importance <- opt$importance == 1

read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y")
columns <- file.size("X") / 8 / length(y)
read_table <- function(name) {
  values <- read(name)
  values[is.nan(values)] <- NA
  matrix(values, ncol = columns, byrow = TRUE,
         dimnames = list(NULL, paste0("x", seq_len(columns))))
}
X <- read_table("X")
X_test <- read_table("X_test")
if (!regression) y <- factor(y)

set.seed(0)
if (opt$tool == "ranger") {
  fit <- function(X, y, members) {
    ranger::ranger(x = X, y = y, num.trees = members, mtry = opt$mtry,
                   min.node.size = 1, num.threads = opt$threads, verbose = FALSE,
                   importance = if (importance) "permutation" else "none")
  }
  labels <- function() predict(model, X_test, num.threads = opt$threads)$predictions
} else {
  fit <- function(X, y, members) {
    randomForest::randomForest(X, y, ntree = members, mtry = opt$mtry, nodesize = 1,
                               importance = importance)
  }
  labels <- function() predict(model, X_test)
}

once <- function(call) {
  start <- Sys.time()
  call()
  as.numeric(Sys.time() - start, units = "secs")
}
best_time <- function(call, times) {
  while (length(times) < opt$repeats && sum(times) < opt$patience) {
    times <- c(times, once(call))
  }
  min(times)
}
status_mb <- function(field) {
  if (!file.exists("/proc/self/clear_refs")) return(NaN)
  line <- grep(field, readLines("/proc/self/status"), value = TRUE)
  as.numeric(gsub("\\D", "", line)) * 1024 / 1e6
}

tiny <- if (regression) 1:40 else unlist(lapply(split(seq_along(y), y), head, 40))
invisible(fit(X[tiny, ], y[tiny], 2))
invisible(gc())
before <- status_mb("VmRSS")
if (!is.nan(before)) cat("5", file = "/proc/self/clear_refs")

train <- function() model <<- fit(X, y, opt$members)
first <- once(train)
peak <- status_mb("VmHWM") - before
seconds <- best_time(train, first)
batch <- best_time(labels, once(function() predicted <<- labels()))
writeBin(c(seconds, peak, batch, as.numeric(as.character(predicted))), "output")
