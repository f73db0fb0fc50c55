# What the tests and linters run on. `make test` installs it into .deps-test/.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - py-xgboost=3.4.*=cpu*
  - pyarrow
  - pandas<3
  - scikit-learn
  - psutil
  - cloudpickle
  - dask-core
  - ipykernel
  - nbclient
  - pyzmq
  - msgpack-python
  - cryptography
  - pytest
  - pytest-xdist
  - pytest-timeout
  - ruff
  - mypy
  - shellcheck
  - minio-server
  - selenium
  - prometheus
  - polars
  - python-duckdb
  - optuna
  - mlflow-skinny
