# rattler-build build --recipe packaging/conda --channel conda-forge --output-dir OUTSIDE_THE_CHECKOUT
package:
  name: copse
  version: 0.2.0

source:
  path: ../..

build:
  script: make install install-python DEPS="$PREFIX" PREFIX="$PREFIX" PYTHON="$PYTHON"

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - make
  host:
    - libxgboost 3.2.* cpu*
    - libgomp
    - libparquet 25.*
    - libarrow 25.*
    - zeromq 4.3.*
    - libsodium 1.*
    - libmsgpack-c 6.*
    - libuv >=1.52,<2
    - libcurl >=8.19,<9
    - libiconv
    - libsqlite 3.*
    - jansson 2.*
    - expat 2.*
    - openssl 3.*
    - zlib 1.*
    - zstd 1.*
    - snappy 1.*
    - croaring 4.*
    - ncurses 6.*
    - libmicrohttpd 1.*
    - python 3.11.*
  run:
    - python
    - cloudpickle >=3
    # Built against the oldest that works, so that the CUDA build may be chosen.
    - libxgboost >=3.2,<3.5
  ignore_run_exports:
    by_name: [libxgboost]

tests:
  - script:
      - copse generate data --rows 2000 --features 5
      - copse train data --label label --model model.ubj --rounds 3 --local 2
      - python -c "import copse; assert copse.Client().submit(abs, -1).result() == 1"

about:
  summary: Train XGBoost and run task graphs across machines
  license: Apache-2.0
  license_file: LICENSE
