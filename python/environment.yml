# What builds the Python package. `make python` installs it into .deps-python/.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - wheel
