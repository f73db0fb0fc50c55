# Iceberg's own writer and reader, for `make test-lakehouse`.
channels:
  - conda-forge
dependencies:
  - pyiceberg>=0.11,<0.12
  - pyarrow
  - sqlalchemy
