# The libraries Copse builds against. `make` installs them into .deps/.
channels:
  - conda-forge
dependencies:
  - libxgboost=3.4.*=cpu*
  - libparquet=25.*
  - zeromq=4.3.*
  - libsodium=1.*
  - libmsgpack-c=6.*
  - libuv>=1.52,<2
  - libcurl>=8.19,<9
  - libsqlite=3.*
  - jansson=2.*
  - expat=2.*
  - openssl=3.*
  - zlib=1.*
  - zstd=1.*
  - snappy=1.*
  - croaring=4.*
  - cmocka=2.*
  - libmicrohttpd=1.*
  - ncurses=6.*
