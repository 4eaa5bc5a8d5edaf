"""Accuracy studies. Each module is a command, and the manual quotes its output."""

import os

import joblib

# Slow results, mostly the peers', are kept between runs if SKOOB_CACHE names a folder.
cached = joblib.Memory(os.environ.get("SKOOB_CACHE"), verbose=0).cache
