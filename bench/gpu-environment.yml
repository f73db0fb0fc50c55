# What bench/gpu.py runs on. `make check-gpu` installs it into .deps-check-gpu/, and has the Python
# package load the CUDA library that Copse was built with.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - py-xgboost=3.2.*=cpu*
  - pyarrow
  - pandas<3
