# What bench/gpu.py runs on. `make check-gpu` installs it into .deps-check-gpu/.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - py-xgboost=3.2.*=cuda*
  - pyarrow
  - pandas<3
