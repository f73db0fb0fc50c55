# Delta Lake's own writer, for `make test-lakehouse`. It needs another Python than Iceberg's.
channels:
  - conda-forge
dependencies:
  - deltalake=1.*
  - pyarrow
